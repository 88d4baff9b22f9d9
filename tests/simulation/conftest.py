import csv
import json

import pytest

from tenure.cli.main import main


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def write(content, name="trace"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def tenure(capsys):
    """Runs a command line in this process, and checks its exit status."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert exited.value.code == status, printed
        return printed

    return run


@pytest.fixture
def simulate(tenure, save, tmp_path):
    """The report for a trace, and the submission, start and end of each job that ran."""

    def run(trace, cluster=None):
        options = ["--cluster", save(cluster, "cluster.yaml")] if cluster else []
        out = tmp_path / "schedule.csv"
        report = json.loads(tenure("simulate", save(trace), "--json", "--schedule", out, *options).out)
        heading, *rows = csv.reader(out.read_text().splitlines())
        assert heading == ["job_id", "submit", "start", "end"]
        return report, {job_id: tuple(map(int, times)) for job_id, *times in rows}

    return run
