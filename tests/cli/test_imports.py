"""A command starts quickly only if it loads nothing that it does not use."""

import subprocess
import sys

from tenure.cli.main import _MODULES

# These do the work themselves, or read a cluster file. Every other command only calls a server.
NOT_CLIENTS = {"serve", "demo", "agent", "verify", "transfer", "simulate", "replay", "apply"}
HEAVY = {
    *("aiohttp", "asyncio", "eventsourcing", "jinja2", "numpy", "psutil", "pydantic", "re2", "rich"),
    *("sqlalchemy", "yaml", "importlib.metadata", "tenure.projections", "tenure.scheduler", "tenure.service"),
}
# Loads every client command, and prints a table as to a terminal.
PROGRAM = """
import sys
import tenure.cli.main, {modules}
sys.stdout.isatty = lambda: True
tenure.cli.output.print_table(["JOB", "STATE"], [[1, "running"]], "")
print(*sys.modules)
"""


def test_no_client_command_loads_a_heavy_module():
    modules = ", ".join(f"tenure.cli.{name}" for name in set(_MODULES.values()) - NOT_CLIENTS)
    loaded = subprocess.check_output([sys.executable, "-P", "-c", PROGRAM.format(modules=modules)], text=True)
    assert {"tenure.cli.jobs", "msgspec"} <= set(loaded.split())
    assert HEAVY & set(loaded.split()) == set()


def test_a_server_starts_without_what_only_some_sites_or_requests_need():
    program = "import sys, tenure.cli.main, tenure.cli.serve, tenure.api.server; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split())
    assert "aiohttp" in loaded
    assert loaded & {"alembic", "boto3", "jinja2", "openstack", "psutil", "psycopg", "rich", "yaml"} == set()
