"""`tenure serve` as a real process, on the real clock."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from support.calls import ADMIN_TOKEN, Api
from tenure.service.storage import Storage
from tenure.service.verification import verify

TENURE = Path(sys.executable).with_name("tenure")


def eventually(condition, seconds=30):
    """Returns the first true value of `condition`. The limit only keeps a failing test from hanging."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.01)
    return value


class ServerProcess(Api):
    """Keeps all its files under `folder`, so that it is not taken for the user's own server."""

    def __init__(self, folder, db=None):
        self.storage = Storage.locate(folder / "data", db)
        self.command = [TENURE, "serve", "--json", "--listen", "127.0.0.1:0", "--data", self.storage.data]
        self.command += ["--db", db] if db else []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
        self.environment = inherited | {
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "TENURE_ADMIN_TOKEN": ADMIN_TOKEN,
        }
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Returns once it serves, at a new `url`. Its errors go to the test's own output."""
        self.process = subprocess.Popen(self.command, env=self.environment, stdout=subprocess.PIPE, text=True)
        printed = ""
        for line in self.process.stdout:
            printed += line
            if line.rstrip().endswith("}"):
                self.url = json.loads(printed)["url"]
                return
        raise RuntimeError(f"the server exited with {self.process.wait()}")

    def stop(self):
        """Returns its exit status."""
        self.process.terminate()
        return self._reap()

    def kill(self):
        self.process.kill()
        self._reap()

    def verify(self):
        return verify(self.storage)

    def _reap(self):
        self.process.stdout.close()
        return self.process.wait(60)
