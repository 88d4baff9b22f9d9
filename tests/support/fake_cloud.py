"""What the fakes of EC2 and OpenStack share: a server on loopback, and one way to inject each fault.

with FakeEc2(tmp_path) as cloud:            # or FakeOpenStack
    cloud.use(monkeypatch)                  # or give `cloud.environment` to a server's process
    cloud.inject("launch", "at_capacity")
    driver = load_driver(cloud.driver, Account("c1", "aws", cloud.options, tmp_path))
"""

import os
import threading
from collections import Counter, defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tenure.service.cloud.driver import CloudError, Launch

TOKEN = "join-1f0c9b7e5d3a"
CALLS = ("launch", "list", "terminate")
TROUBLES = (None, "at_capacity", "at_quota", "throttled", "refused", "server_error", "lost_reply")


def a_launch(cloud, number=1, **changes):
    name = f"rented@{number}"
    script = f"#!/bin/sh\nTENURE_TOKEN={TOKEN} tenure agent --name {name} # é\n"
    launch = Launch(
        name, f"token-{number}", cloud.flavor, False, None, script, ["--name", name], {"TENURE_TOKEN": TOKEN}
    )
    return launch._replace(**changes)


def failure(call, *arguments):
    with pytest.raises(CloudError) as caught:
        call(*arguments)
    return caught.value


class FakeCloud:
    """A subclass has `driver`, `flavor`, `options`, `environment` and `answer`, and these for tests:

    `running()` gives the ids of all machines that exist, even foreign or hidden ones.
    `add_machine(tags)` makes one unasked, `crash(id)` stops one, and `user_data(id)` is what it was given.
    """

    def __init__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.cloud = self
        self.lock = threading.RLock()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.reset()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        self.page_size = 1000
        self.calls = Counter()
        self.last_launch = None
        self.hidden = set()
        self._hides = False
        self._troubles = defaultdict(deque)

    def use(self, monkeypatch):
        """Leaves the SDKs no way to a real account, nor to a proxy."""
        for name in list(os.environ):
            if name.startswith(("AWS_", "OS_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)

    def inject(self, call, *troubles):
        """The next such calls meet these troubles, one each. `None` lets one pass. Each page is a call."""
        assert call in CALLS
        assert set(troubles) <= set(TROUBLES)
        self._troubles[call].extend(troubles)

    def hide_new_machines(self):
        self._hides = True

    def reveal(self):
        self._hides = False
        self.hidden.clear()

    def note_created(self, external_id):
        if self._hides:
            self.hidden.add(external_id)

    def troubled(self, call, perform, refuse):
        """The reply to a call as status, headers and body, or `None` for one that is lost."""
        self.calls[call] += 1
        trouble = self._troubles[call].popleft() if self._troubles[call] else None
        if trouble not in (None, "lost_reply"):
            return refuse(trouble)
        reply = perform()
        return None if trouble else reply


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.cloud.lock:
            reply = self.server.cloud.answer(self.command, self.path, self.headers, body)
        if reply is None:
            return
        status, headers, text = reply
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text.encode())}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_DELETE = _serve

    def log_message(self, *_):
        pass
