"""A private PostgreSQL on loopback, for as long as the tests run."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg

_START_SECONDS = 60


def find_programs():
    """The folder of the newest server, or None."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: float(folder.parent.name))
    found = shutil.which("initdb", path=os.pathsep.join([*map(str, reversed(folders)), *os.get_exec_path()]))
    return found and Path(found).resolve().parent


class Postgresql:
    def __init__(self, port):
        self._port = port
        self._numbers = count(1)

    def url(self, database):
        return f"postgresql://tenure@127.0.0.1:{self._port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def private_postgresql(programs):
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's own folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="tenure-postgresql-") as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        initdb = "-D data -U tenure -A trust -E UTF8 --no-locale --no-sync"
        subprocess.run([programs / "initdb", *initdb.split()], check=True, **options)
        port = _free_port()
        postgres = f"-D data -h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        with (
            open(log := Path(folder, "log"), "w") as errors,
            subprocess.Popen([programs / "postgres", *postgres.split()], stderr=errors, **options) as process,
        ):
            try:
                server = Postgresql(port)
                _await_start(server, process, log)
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _await_start(server, process, log):
    give_up = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < give_up:
        try:
            return server.execute("SELECT 1")
        except psycopg.OperationalError:
            time.sleep(0.05)
    raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")
