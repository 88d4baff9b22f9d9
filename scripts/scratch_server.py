"""A real `tenure serve` on loopback, for scripts that load or kill one."""

import secrets
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

from scratch_process import ScratchProcess

from tenure.api.client import Client
from tenure.service.storage import Storage

TENURE = Path(sys.executable).with_name("tenure")
_GREETING = "serving at"


class ScratchServer(ScratchProcess):
    """It keeps all its files in `folder`, where the user's own commands will not find it."""

    # The command that stands for `tenure`.
    program: Sequence[object] = (TENURE,)

    def __init__(self, folder: Path, db: str | None = None, token: str | None = None) -> None:
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        self.storage = Storage.locate(folder / "data", db)
        self.token = token or secrets.token_urlsafe(32)
        self.variables = {"TENURE_ADMIN_TOKEN": self.token, "XDG_STATE_HOME": str(folder / "state")}
        self._options = ["--listen", f"127.0.0.1:{self.port}", "--data", self.storage.data]
        if db:
            self._options += ["--db", self.storage.url.render_as_string(hide_password=False)]

    def start(self, *options: str) -> Client:
        """Returns an admin's client that never retries, so that each lost reply is seen."""
        greetings = self.messages().count(_GREETING)
        self._launch(
            self._command(*options), self.variables, lambda: self.messages().count(_GREETING) > greetings
        )
        return Client(self.url, self.token, retry_for=0)

    def leads(self) -> bool:
        with suppress(OSError), urlopen(f"{self.url}/readyz", timeout=10):
            return True
        return False

    def _command(self, *options: str) -> list[object]:
        return [*self.program, "serve", *self._options, *options]
