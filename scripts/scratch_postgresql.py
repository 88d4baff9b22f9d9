"""A real PostgreSQL on loopback, in a folder of its own."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psycopg
from scratch_process import ScratchProcess


class ScratchPostgresql(ScratchProcess):
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        installed = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = shutil.which("initdb", path=os.pathsep.join([*installed, *os.get_exec_path()]))
        if initdb is None:
            raise SystemExit("PostgreSQL is not installed. Install it, or run on SQLite alone: see --help.")
        self._programs = Path(initdb).resolve().parent
        self.url = f"postgresql://tenure@127.0.0.1:{self.port}/postgres"
        if self.user:
            folder.parent.chmod(0o711)
            shutil.chown(folder, self.user)
        options = "-D data -U tenure -A trust -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [initdb, *options.split()], user=self.user, cwd=folder, check=True, capture_output=True
        )

    def start(self) -> None:
        options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories="
        self._launch([self._programs / "postgres", *options.split()], {}, self._accepts)

    def restart_immediately(self) -> None:
        """What `pg_ctl restart -m immediate` does: no checkpoint, and crash recovery at the start."""
        self.end(signal.SIGQUIT)
        self.start()

    def _accepts(self) -> bool:
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False
