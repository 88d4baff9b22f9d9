"""How a client finds a server that the same user started on this machine.

Each server keeps a private record of its URL and token, and holds a lock on it. The kernel drops the lock
however the process ends, so a stale record never leads a token to whoever has the port now.
"""

import fcntl
import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from .errors import NotConfigured


class ServerRecord(msgspec.Struct):
    url: str
    token: str | None


def state_folder() -> Path:
    import platformdirs  # Not needed, and not paid for, when TENURE_URL and TENURE_TOKEN are set.

    return platformdirs.user_state_path("tenure")


@contextmanager
def advertise(record: ServerRecord) -> Generator[None]:
    """Lets this user's clients find a server for as long as the block runs."""
    folder = state_folder() / "servers"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / f"{os.getpid()}-{os.urandom(4).hex()}.json"
    draft = path.with_suffix(".draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(msgspec.json.encode(record))
        file.flush()
        draft.rename(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def running_servers() -> list[ServerRecord]:
    """The records of live servers. Those of dead ones are deleted, since they hold a token."""
    records: list[ServerRecord] = []
    for path in sorted((state_folder() / "servers").glob("*.json")):
        with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                records.append(msgspec.json.decode(file.read(), type=ServerRecord))
            else:
                path.unlink()
    return records


def find_server(url: str | None, token: str | None) -> tuple[str, str]:
    """Fills in a missing URL or token: from the environment, then from a running server's record.

    Several URLs have commas between them, and come back so.
    """
    given: str = url or os.environ.get("TENURE_URL") or ""
    urls = [one for one in dict.fromkeys(map(_with_scheme, given.split(","))) if one] or [_only_server().url]
    url = ",".join(urls)
    token = token or os.environ.get("TENURE_TOKEN", "").strip()
    token = token or next((one.token for one in running_servers() if one.url in urls and one.token), None)
    if not token:
        detail = f"There is no token for {url}. Set TENURE_TOKEN to one from `tenure token create`."
        raise NotConfigured("no_token", detail)
    return url, token.strip()


def _with_scheme(url: str) -> str:
    url = url.strip()
    return (f"http://{url}" if url and "://" not in url else url).rstrip("/").removesuffix("/v1")


def _only_server() -> ServerRecord:
    servers = running_servers()
    if not servers:
        detail = (
            "No Tenure server of yours is running on this machine. Start one with `tenure serve`, "
            "or set TENURE_URL and TENURE_TOKEN to use another."
        )
        raise NotConfigured("no_server", detail)
    if len(servers) > 1:
        urls = ", ".join(server.url for server in servers)
        detail = f"Several of your servers are running: {urls}. Set TENURE_URL to the one that you mean."
        raise NotConfigured("several_servers", detail)
    return servers[0]
