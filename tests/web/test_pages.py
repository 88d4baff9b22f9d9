"""Sessions, rights and bad input, over plain HTTP."""

import re
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest

from support.calls import ADMIN_TOKEN
from support.cluster import DAY, HOUR, MINUTE, at
from support.scripted_agent import ScriptedAgent

PAGES = ["/", "/schedule", "/jobs", "/usage", "/events"]


class Visitor:
    def __init__(self, cluster, token=None):
        self.cluster, self.cookie = cluster, ""
        if token:
            assert self.send("/sign-in", {"token": token}).status == 303

    def send(self, path, form=None, **headers):
        connection = HTTPConnection(urlsplit(self.cluster.url).netloc, timeout=60)
        method, body = ("GET", None) if form is None else ("POST", urlencode(form))
        connection.request(method, path, body, {"Cookie": self.cookie, **headers})
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        self.cookie = reply.getheader("Set-Cookie", self.cookie).partition(";")[0]
        return reply

    def read(self, path, status=200):
        reply = self.send(path)
        assert reply.status == status, (path, reply.text[-500:])
        return reply.text


def new_code(cluster, token=ADMIN_TOKEN):
    return {"code": cluster.post("/sign-in/links", token=token)["path"].partition("#")[2]}


def test_a_link_works_once_and_briefly(cluster):
    first, second = new_code(cluster), new_code(cluster)
    cookie = Visitor(cluster).send("/sign-in", first).getheader("Set-Cookie")
    assert {"HttpOnly", "SameSite=Lax"} <= set(cookie.split("; "))
    assert Visitor(cluster).send("/sign-in", first).status == 403
    cluster.advance(5 * MINUTE)
    assert Visitor(cluster).send("/sign-in", second).status == 403


def test_only_a_session_opens_pages_and_it_opens_nothing_else(cluster):
    for path in [*PAGES, "/jobs/1"]:
        assert Visitor(cluster).send(path).getheader("Location").startswith("/sign-in?")
    Visitor(cluster).read("/position", 401)
    Visitor(cluster, ADMIN_TOKEN).read("/v1/status", 401)
    assert Visitor(cluster, ADMIN_TOKEN).send("/sign-in/links", {}).status == 401


def test_a_node_token_cannot_sign_in(cluster):
    token = cluster.token("gpu-01", "node")
    cluster.post("/sign-in/links", token=token, status=403)
    assert Visitor(cluster).send("/sign-in", {"token": token}).status == 403


def test_a_session_ends_with_its_token_with_age_and_on_signing_out(cluster):
    brief = Visitor(cluster, cluster.token("ada", expires_in="1h"))
    old, leaving = Visitor(cluster, ADMIN_TOKEN), Visitor(cluster, ADMIN_TOKEN)
    cookie = leaving.cookie
    leaving.send("/sign-out", {})
    leaving.cookie = cookie
    leaving.read("/", 303)
    brief.read("/")
    cluster.advance(HOUR)
    brief.read(f"/?at={at(1)}", 303)
    old.read("/")
    cluster.advance(7 * DAY)
    old.read("/", 303)


def test_signing_in_neither_comes_from_nor_leads_to_another_site(cluster):
    form = {"token": ADMIN_TOKEN}
    for headers in ({"Origin": "http://other.example"}, {"Sec-Fetch-Site": "same-site"}):
        assert Visitor(cluster).send("/sign-in", form, **headers).status == 403
    for following in ("//other.example", "/\\other.example", "https://other.example", "/\t/other.example"):
        assert Visitor(cluster).send("/sign-in", form | {"next": following}).getheader("Location") == "/"


def test_a_member_reads_commands_and_output_only_in_their_own_project(cluster):
    agent = ScriptedAgent(cluster, "cpu-01")
    job = cluster.submit("vision", cpu=1, command=["train", "--key=hunter2"])
    agent.start_all()
    agent.print(job, b"the-loss")
    inside, outside = Visitor(cluster, cluster.token("ada")), Visitor(cluster, cluster.token("alan"))
    past = f"/jobs/1?at={cluster.position() - 2}"
    for path, secret in (("/jobs/1", "the-loss"), (past, "hunter2"), ("/events", "hunter2")):
        assert secret in inside.read(path)
        assert secret not in outside.read(path)


def test_why_a_command_could_not_start_stays_in_its_project(cluster):
    agent = ScriptedAgent(cluster, "n1")
    insider, outsider = cluster.token("ada"), cluster.token("alan")
    job = cluster.submit("vision", cpu=1, count=2, command=["./hunter2"], retries=1, token=insider)
    for _ in range(2):
        agent.start_all()
        failure = {"fault": "cannot_start", "message": "Cannot start './hunter2': there is no such file."}
        agent.report({agent.running[0]: failure})
        agent.exit(job, 143, stopped="asked")
    types = {event["type"] for event in cluster.items("/v1/events?job=1") if "hunter2" in str(event)}
    assert types == {f"job.{step}" for step in ("submitted", "exited", "stopping", "requeued", "ended")}

    paths = ["jobs/1", "jobs", "events", "jobs/1/story", "projects/vision/story", "nodes/n1/story"]
    for token, is_shown in ((insider, True), (outsider, False)):
        visitor = Visitor(cluster, token)
        for query in ("", f"?at={cluster.position()}"):
            shown = {f"/v1/{path}": str(cluster.get(f"/v1/{path}{query}", token=token)) for path in paths}
            shown |= {page: visitor.read(page + query) for page in ("/jobs", "/jobs/1", "/events")}
            assert {path: "hunter2" in text for path, text in shown.items()} == dict.fromkeys(shown, is_shown)


def test_long_output_is_shown_from_its_end(cluster):
    agent = ScriptedAgent(cluster, "cpu-01")
    job = cluster.submit("vision", cpu=1, command=["train"])
    agent.start_all()
    for place, word in enumerate((b"earliest", b"between", b"latest")):
        agent.print(job, word.ljust(40_000), offset=place * 40_000)
    page = Visitor(cluster, ADMIN_TOKEN).read("/jobs/1")
    assert ("earliest" in page, "latest" in page, "The end of it" in page) == (False, True, True)


def test_every_page_can_be_drawn_at_every_position(cluster):
    cluster.submit("vision", gpu=4)
    cluster.submit("speech", gpu=4, hold=True)
    cluster.advance(HOUR)
    cluster.delete("/v1/nodes/gpu-01?force=true")
    visitor = Visitor(cluster, ADMIN_TOKEN)
    for moment in ["", "1999-01-01T00:00", *range(cluster.position() + 1)]:
        for path in PAGES:
            assert ('<body class="past"' in visitor.read(f"{path}?at={moment}")) == (moment != "")
    assert "unsafe" not in visitor.send("/").getheader("Content-Security-Policy")


def test_bad_input_gets_a_page_that_names_it(cluster):
    visitor = Visitor(cluster, ADMIN_TOKEN)
    for path, status, words in (
        ("/?at=teatime", 422, "is not a time"),
        ("/usage?by=colour", 422, "is not one of project"),
        ("/events?type=job.strated", 422, "Did you mean"),
        ("/events?job=%3Cb%3E", 422, "&lt;b&gt;"),
        ("/schedule?find=nope", 404, "There is no node"),
        ("/jobs/7", 404, "There is no job"),
    ):
        assert words in visitor.read(path, status)


@pytest.mark.parametrize(("backfill", "starts"), [("none", []), ("easy", [1]), ("conservative", [1, 2])])
def test_the_schedule_shows_the_promises_of_the_policy_in_force(cluster, backfill, starts):
    cluster.patch("/v1/scheduler", {"backfill": backfill})
    for _ in range(3):
        cluster.submit("vision", gpu=4, time_limit=HOUR)
    page = Visitor(cluster, ADMIN_TOKEN).read("/schedule")
    assert re.findall(r"<td>0(\d):00</td><td>gpu-01</td>", page) == [str(hour) for hour in starts]
    assert page.count('<rect class="promise"') == len(starts)
