"""A real `tenure serve` on loopback, for scripts that load or kill one."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

from tenure.api.client import Client
from tenure.service.storage import Storage

TENURE = Path(sys.executable).with_name("tenure")


class ScratchServer:
    """It keeps all its files in `folder`, where the user's own commands will not find it."""

    def __init__(self, folder: Path, db: str | None = None) -> None:
        self.storage = Storage.locate(folder / "data", db)
        self._log_options = ["--data", str(self.storage.data), *(["--db", db] if db else [])]
        self._token = secrets.token_urlsafe(32)
        self.variables = {"TENURE_ADMIN_TOKEN": self._token, "XDG_STATE_HOME": str(folder / "state")}
        self._process: subprocess.Popen[str] | None = None

    def start(self, *options: str) -> Client:
        """Returns an admin's client that never retries, so that each lost reply is seen."""
        self._process = subprocess.Popen(
            [TENURE, "serve", "--listen", "127.0.0.1:0", *self._log_options, *options],
            env=os.environ | self.variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        greeting = self._process.stdout.readline()
        if "serving at" not in greeting:
            raise SystemExit("The server did not start.")
        return Client(greeting.split()[-1], self._token, retry_for=0)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()

    def stop(self) -> None:
        if self._process and self._process.returncode is None:
            self._process.terminate()
            self._process.communicate()
