import json

import pytest

from tenure.cli.main import main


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
def replay(tenure, tmp_path):
    """The report of a replay of the log in a folder, or with a `status`, the complaint."""

    def run(data, changes="", *options, status=0):
        (file := tmp_path / "changes.yaml").write_text(changes)
        printed = tenure("replay", "--data", data, "--with", file, "--json", *options, status=status)
        return printed.err if status else json.loads(printed.out)

    return run
