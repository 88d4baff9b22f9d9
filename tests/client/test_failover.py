"""A client that is given several servers, of which some are down, frozen or unable to answer."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tenure.agent.link import Link
from tenure.api import client as tenure
from tenure.api.client import server as client_server
from tenure.api.client.discovery import find_server
from tenure.api.client.transport import Transport

PROBLEM = b'{"title": "No", "status": 503, "code": "no_leader", "detail": "No leader."}'


class Mock(BaseHTTPRequestHandler):
    """Its server's `manner` says how it answers."""

    def do_POST(self):
        server = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.keys.append(self.headers["Idempotency-Key"])
        server.was_called.set()
        if server.manner == "frozen":
            server.ended.wait()
            return
        if server.manner == "slow":
            for _ in range(3):
                server.probes.acquire()
        status, content = {"unavailable": (503, PROBLEM), "refusing": (409, PROBLEM)}.get(
            server.manner, (200, b'"done"')
        )
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if server.manner == "frozen halfway":
            server.ended.wait()
            return
        self.wfile.write(content)

    def do_GET(self):
        if self.server.manner.startswith("frozen"):
            self.server.ended.wait()
            return
        self.send_response(200)
        self.end_headers()
        self.server.probes.release()

    def log_message(self, *arguments):
        pass


@contextmanager
def mock(manner):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        server.manner, server.keys, server.url = manner, [], f"http://127.0.0.1:{server.server_port}"
        server.ended, server.probes = threading.Event(), threading.Semaphore(0)
        server.was_called = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()


@pytest.fixture
def down():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


@pytest.fixture
def quick_to_probe(monkeypatch):
    """Only a frozen mock is short of time to show that it lives, so a busy machine changes no outcome."""
    monkeypatch.setattr(client_server, "_SILENCE_SECONDS", 0.01)
    monkeypatch.setattr(client_server, "_SIGN_OF_LIFE_SECONDS", 3600)
    mocks, is_alive = {}, client_server.Server._is_alive

    def probe(server):
        with monkeypatch.context() as hurry:
            if (probed := mocks.get(server.url)) and probed.manner.startswith("frozen"):
                assert probed.was_called.wait(60)
                hurry.setattr(client_server, "_SIGN_OF_LIFE_SECONDS", 0.05)
            return is_alive(server)

    monkeypatch.setattr(client_server.Server, "_is_alive", probe)
    return mocks


def transport_to(*urls):
    return Transport(",".join(urls), "secret", timeout=3600, retry_for=0)


@pytest.mark.parametrize("manner", ["unavailable", "frozen", "frozen halfway"])
def test_a_write_goes_on_to_the_next_server_with_its_key_and_later_calls_go_straight_there(
    manner, down, quick_to_probe
):
    with mock(manner) as failing, mock("well") as well:
        quick_to_probe[failing.url] = failing
        transport = transport_to(down, failing.url, well.url)
        assert [transport.write("POST", "/jobs", str) for _ in range(2)] == ["done", "done"]
        assert failing.keys == well.keys[:1]
        assert transport.url == well.url


def test_a_slow_server_that_shows_signs_of_life_is_waited_for(quick_to_probe):
    with mock("slow") as slow, mock("well") as other:
        assert transport_to(slow.url, other.url).write("POST", "/jobs", str) == "done"
        assert (len(slow.keys), other.keys) == (1, [])


def test_a_refusal_is_final():
    with mock("refusing") as first, mock("well") as second:
        with pytest.raises(tenure.Conflict):
            transport_to(first.url, second.url).write("POST", "/jobs", str)
        assert second.keys == []


def test_when_all_fail_the_error_is_what_a_server_said_or_else_names_each(down):
    with mock("unavailable") as unavailable, pytest.raises(tenure.Unavailable, match="No leader"):
        Link(f"{down},{unavailable.url}", "secret", "cpu-01", "agent").report([], [])
    with pytest.raises(tenure.Unreachable, match=f"{down}/a: .* {down}/b: "):
        tenure.Client([f"{down}/a", f"{down}/b"], "secret", retry_for=0).me()


def test_a_list_of_servers_reads_as_people_type_it(monkeypatch):
    monkeypatch.setenv("TENURE_URL", " one:7460/ , https://two/v1,,one:7460,")
    assert find_server(None, "secret") == ("http://one:7460,https://two", "secret")
    with pytest.raises(tenure.NotConfigured, match="'ftp://two'"):
        tenure.Client("one,ftp://two", "secret")
