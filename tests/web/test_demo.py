"""`tenure demo`, as a real process."""

import json
import os
import subprocess

import pytest

from support.calls import Api
from support.server_process import TENURE
from tenure.cli.main import main


def test_the_demo_serves_a_busy_week_and_leaves_nothing_behind(tmp_path, tmp_path_factory, capsys):
    command, environment = [TENURE, "demo", "--nodes", "10", "--json"], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        try:
            told, server = json.loads("".join(demo.stdout.readline() for _ in range(6))), Api()
            server.url, token = told["url"], told["token"]
            assert told["link"].startswith(f"{server.url}/sign-in#")
            status = server.get("/v1/status", token=token)
            assert status["jobs"]["running"] > 0
            for kind in ("job.requeued", "instance.requested", "reservation.occurrence_ended"):
                assert server.get(f"/v1/events?type={kind}", token=token)["items"], kind
            assert server.get("/v1/usage", token=token)["cost"] > 0

            environment |= {"TENURE_URL": server.url, "TENURE_TOKEN": token}
            link = subprocess.run([TENURE, "ui"], env=environment, capture_output=True, text=True).stdout
            assert link.startswith(f"{server.url}/sign-in#")

            (folder,) = tmp_path.iterdir()
            assert told["data"] == str(folder)
            changes, page = tmp_path_factory.mktemp("replay") / "changes.yaml", folder / "report.html"
            changes.write_text("scheduler: {backfill: none}")
            options = [
                "--with",
                changes,
                "--from",
                status["position"] - 300,
                "--data",
                folder,
                "--report",
                page,
            ]
            with pytest.raises(SystemExit, match="0"):
                main(["replay", "--json", *map(str, options)])
            moved = json.loads(capsys.readouterr().out)["jobs_moved"]
            assert f"The changes move {moved} of them." in page.read_text()
        finally:
            demo.terminate()
    assert (demo.returncode, list(tmp_path.iterdir())) == (0, [])
