// The server draws every page. This signs in by link, works the slider, and keeps a live page up to date.

const POLL_MILLISECONDS = 1000;
// Waits and charts move with the clock, even when nothing happens.
const STALE_MILLISECONDS = 30_000;
// A page rests this many times as long as it took to draw, so a busy server is asked less.
const REST_FACTOR = 10;
const MINUTE = 60_000;

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `tenure_zone=${zone}; Path=/; SameSite=Lax; Max-Age=31536000`;

function signInByLink(form) {
  if (!location.hash) return;
  form.elements.code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.submit();
}

// Changes only what differs, so that focus, scrolling, selections, typing and open details stay.
function mend(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  if (old === document.activeElement && old.matches(".live input:not([type=range])")) return;
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const namesake = child.id && document.getElementById(child.id);
    if (namesake?.parentNode === old && namesake !== next) next = old.insertBefore(namesake, next);
    if (!next || (child.id && !namesake)) {
      old.insertBefore(child, next);
    } else {
      const current = next;
      next = next.nextSibling;
      mend(current, child);
    }
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

let latestDrawing = 0;

async function redraw() {
  const drawing = ++latestDrawing;
  const response = await fetch(location.href);
  if (response.redirected) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("main")) throw new Error(`The server answered ${response.status}.`);
  if (drawing === latestDrawing) mend(document.body, page.body);
}

function showReachable(isReachable) {
  document.body.classList.toggle("offline", !isReachable);
  const mode = document.getElementById("mode");
  const word = !isReachable ? "Offline" : document.body.matches(".past") ? "Past" : "Live";
  if (mode.textContent !== word) mode.textContent = word;
}

async function follow() {
  let drawnAt = Date.now();
  for (let rest = POLL_MILLISECONDS; ; ) {
    await new Promise((resolve) => setTimeout(resolve, rest));
    if (document.hidden || document.body.matches(".past")) continue;
    const began = Date.now();
    try {
      const position = await (await fetch("/position")).text();
      const isStale = began - drawnAt > STALE_MILLISECONDS || document.querySelector("[data-growing]");
      if (isStale || position !== document.body.dataset.position) {
        await redraw();
        drawnAt = began;
      }
      showReachable(true);
    } catch {
      showReachable(false);
    }
    rest = Math.min(Math.max(POLL_MILLISECONDS, REST_FACTOR * (Date.now() - began)), STALE_MILLISECONDS);
  }
}

function workSlider() {
  const isSlider = (event) => event.target.matches("#time [type=range]");
  document.addEventListener("input", (event) => {
    if (!isSlider(event)) return;
    const time = new Date(event.target.value * MINUTE);
    const onTheWall = new Date(time - time.getTimezoneOffset() * MINUTE);
    event.target.form.elements.at.value = onTheWall.toISOString().slice(0, 19);
  });
  document.addEventListener("change", async (event) => {
    if (!isSlider(event)) return;
    const slider = event.target;
    const url = new URL(location.href);
    for (const name of ["at", "after", "before"]) url.searchParams.delete(name);
    if (slider.value !== slider.max) url.searchParams.set("at", new Date(slider.value * MINUTE).toISOString());
    history.pushState(null, "", url);
    await redraw().catch(() => showReachable(false));
    slider.form.reset();
  });
  addEventListener("popstate", redraw);
}

const signIn = document.getElementById("sign-in");
if (signIn) {
  signInByLink(signIn);
  addEventListener("hashchange", () => signInByLink(signIn));
} else {
  workSlider();
  follow();
  if (document.body.dataset.zone !== zone) redraw();
}
