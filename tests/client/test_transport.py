"""The client against a scripted server that fails in chosen ways."""

import json
import socket
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tenure.api import client as tenure

POOL = {"enabled": True} | {
    name: {}
    for name in ("overcommit", "capacity", "promised", "overpromised", "size", "used", "lent", "borrowed")
}
HANG_UP = (None, None)


def problem(status, **facts):
    return status, {"title": "No", "status": status, "code": "some_code", "detail": "Some detail.", **facts}


class Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key, port = self.headers["Idempotency-Key"], self.client_address[1]
        self.server.requests.append(SimpleNamespace(path=self.path, key=key, body=body, port=port))
        status, reply = self.server.replies.pop(0) if self.server.replies else (200, POOL)
        if status is None:
            self.close_connection = True
            return
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PATCH = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def scripted():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def impatient(scripted):
    with tenure.Client(scripted.url, "secret", retry_for=0) as client:
        yield client


def test_a_write_is_retried_with_one_key_and_the_next_write_has_another(scripted):
    scripted.replies += [HANG_UP, problem(503)]
    with tenure.Client(scripted.url, "secret") as client:
        assert client.pool.patch({"enabled": True}).enabled
        client.pool.patch({"enabled": True})
    *attempts, following = scripted.requests
    assert len(attempts) == 3
    assert {(attempt.key, attempt.body) for attempt in attempts} == {(attempts[0].key, b'{"enabled":true}')}
    assert following.key != attempts[0].key


def test_a_callers_own_key_and_reason_are_sent(scripted, impatient):
    impatient.pool.patch({}, idempotency_key="mine", reason="a&b c")
    assert (scripted.requests[0].key, scripted.requests[0].path) == ("mine", "/v1/pool?reason=a%26b%20c")


def test_a_misspelt_option_is_not_ignored(impatient):
    with pytest.raises(TypeError, match="reson"):
        impatient.pool.patch({}, reson="typo")


def test_calls_share_a_connection_and_replace_one_that_was_closed(scripted, impatient):
    scripted.replies += [(200, POOL), (200, POOL), HANG_UP]
    for _ in range(3):
        impatient.pool.get()
    first, second, _, fresh = (request.port for request in scripted.requests)
    assert first == second != fresh


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, tenure.Invalid),
        (401, tenure.Unauthenticated),
        (403, tenure.Forbidden),
        (404, tenure.NotFound),
        (409, tenure.Conflict),
        (422, tenure.Invalid),
        (500, tenure.ApiError),
    ],
)
def test_a_refusal_is_raised_at_once_with_its_facts(scripted, status, kind):
    scripted.replies.append(problem(status, limit=8))
    with tenure.Client(scripted.url, "secret") as client, pytest.raises(kind) as raised:
        client.pool.get()
    error = raised.value
    assert (error.status, error.code, str(error), error.facts) == (
        status,
        "some_code",
        "Some detail.",
        {"limit": 8},
    )


def test_retries_end(scripted, impatient):
    scripted.replies.append(problem(503))
    with pytest.raises(tenure.Unavailable):
        impatient.pool.get()
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = tenure.Client(f"127.0.0.1:{unheard.getsockname()[1]}", "secret", retry_for=0.1)
        with pytest.raises(tenure.Unreachable, match="Connection refused"):
            client.pool.get()


@pytest.mark.parametrize("status", [200, 302, 404])
def test_a_reply_from_something_else_says_to_check_the_url(scripted, impatient, status):
    scripted.replies.append((status, b"<html>"))
    with pytest.raises(tenure.ApiError, match="Check the URL"):
        impatient.pool.get()


def test_a_name_stays_one_segment_and_a_time_keeps_its_offset(scripted, impatient):
    scripted.replies.append(problem(404))
    with pytest.raises(tenure.NotFound):
        impatient.projects.get("../pool?x", at=datetime(2027, 3, 1, tzinfo=UTC))
    assert scripted.requests[0].path.startswith("/v1/projects/..%2Fpool%3Fx?at=2027-0")
    assert "+" not in scripted.requests[0].path


def test_a_list_follows_the_cursor_to_its_end(scripted, impatient):
    scripted.replies += [(200, {"items": [], "next": "b"}), (200, {"items": [], "next": None})]
    assert list(impatient.nodes.list()) == []
    assert [request.path for request in scripted.requests] == [
        "/v1/nodes?limit=1000",
        "/v1/nodes?after=b&limit=1000",
    ]


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "http://[::1"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(tenure.NotConfigured, match="Write it like"):
        tenure.Client(url, "secret")


def test_a_token_cannot_add_a_header(scripted):
    with pytest.raises(tenure.NotConfigured, match="Copy it again"):
        tenure.Client(scripted.url, "secret\r\nX-Other: 1")
