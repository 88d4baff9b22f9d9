"""`tenure run` and `tenure logs`, against `tenure serve --local`."""

import os
import pty
import re
import signal
import subprocess
from contextlib import ExitStack, suppress

import pytest

from support.account import Account
from support.blocking_server import ADMIN_TOKEN
from support.server_process import TENURE
from tenure.api.client import Client, JobBody


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with ExitStack() as cleanup:
        account = Account(tmp_path_factory.mktemp("home"), cleanup)
        _, url = account.serve("127.0.0.1:0", "--local", TENURE_ADMIN_TOKEN=ADMIN_TOKEN)
        with Client(url, ADMIN_TOKEN) as client:
            client.nodes.patch("local", {"resources": {"cpu": 4}})
            yield account, client
            for job in client.jobs.list(state="live"):
                client.jobs.wait(client.jobs.cancel(job.id).id)


@pytest.fixture
def account(local):
    return local[0]


@pytest.fixture
def client(local):
    return local[1]


def newest(client):
    return client.jobs.wait(next(client.jobs.list(order="desc", limit=1)).id, timeout=30)


def test_a_pipe_gets_each_stream_byte_for_byte_and_the_code_is_the_jobs(account, client):
    script = r"printf 'a\377\033]0;x\007\r\n'; printf 'no end' >&2; exit 7"
    printed = (b"a\xff\x1b]0;x\x07\r\n", b"no end")
    run = account.start("run", "--shell", script, text=False)
    assert (run.communicate(timeout=60), run.returncode) == (printed, 7)
    job = newest(client)
    assert account.start("logs", str(job.id), text=False).communicate(timeout=60) == printed
    assert {chunk.stream for chunk in client.jobs.output(job.id, follow=True)} == {"stdout", "stderr"}


def test_a_terminal_gets_colours_and_ranks_but_no_other_controls(account):
    ours, theirs = pty.openpty()
    command = [TENURE, "run", "--count", "2", "printf", r"\033[31mred\033]0;x\007\377"]
    subprocess.run(command, env=account.environment, stdout=theirs, check=True, timeout=60)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while more := terminal.read(1000):
            shown += more
    assert shown.splitlines() == [b"[%d] \x1b[31mred\\x1b]0;x\\x07\\xff" % rank for rank in (0, 1)]


def test_a_job_gets_the_directory_and_the_variables_but_no_token(account, client):
    variables = {"KEPT": "é = b", "LATIN": "caf\udce9", "TENURE_ADMIN_TOKEN": "secret"}
    printed = account.run("run", "env", TENURE_TOKEN=ADMIN_TOKEN, **variables)
    assert {"KEPT=é = b", f"PWD={account.home}"} <= set(printed.splitlines())
    assert "LATIN is not valid UTF-8" in printed
    assert "_TOKEN" not in printed


@pytest.mark.parametrize(
    ("flags", "environment"),
    [
        ("--export NONE", {}),
        ("--export ONE --env 'TWO= a,b=c'", {"ONE": "1", "TWO": " a,b=c"}),
    ],
)
def test_variables_can_be_chosen(tenure, client, monkeypatch, flags, environment):
    monkeypatch.setenv("ONE", "1")
    job = tenure(f"submit --hold --json --chdir /srv {flags} -- true").json
    assert (client.jobs.environment(job["id"]), job["directory"]) == (environment, "/srv")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("run --export UNSET_HERE true", 1, "is not a variable that is set"),
        ("run --env TENURE_TOKEN=x true", 1, "never reaches a job"),
        ("run --env NAME true", 1, "is not like NAME=VALUE"),
        ("submit --retries 1", 2, "is for a command"),
        ("run no-such-program", 127, "Cannot start 'no-such-program'"),
        ("""run --time 0.5s --shell 'trap "exit 0" TERM; sleep 60 & wait'""", 1, "time limit"),
    ],
)
def test_what_goes_wrong_is_named(tenure, line, status, words):
    assert words in tenure(line, status).err


def test_arguments_meet_no_shell_and_json_has_standard_output_to_itself(tenure):
    printed = tenure("run --json echo '$HOME;' --help")
    assert (printed.json["exit_code"], printed.err) == (0, "$HOME; --help\n")


def test_an_array_is_shown_in_order_and_its_first_failure_gives_the_code(tenure):
    printed = tenure("run --array 0,5,6 --shell 'echo $TENURE_ARRAY_INDEX; exit $TENURE_ARRAY_INDEX'", 5)
    assert printed.out == "0\n5\n6\n"
    assert "Exited with code 6" in printed.err


def test_a_gangs_lines_stay_whole_and_logs_pick_an_attempt_or_a_rank(tenure, client):
    script = "printf $TENURE_ATTEMPT; sleep 0.3; echo .$RANK"
    assert sorted(tenure(f"run --count 2 --shell '{script}'").out.split()) == ["1.0", "1.1"]
    assert tenure(f"logs {newest(client).id} --rank 1").out == "1.1\n"
    assert "--rank" in tenure(f"logs {newest(client).id} --rank 2", 1).err
    printed = tenure("run --retries 1 --shell 'echo $TENURE_ATTEMPT; [ $TENURE_ATTEMPT = 2 ]'")
    assert printed.out == "1\n2\n"
    assert "requeued after attempt 1" in printed.err
    assert tenure(f"logs -f {newest(client).id} --attempt 1").out == "1\n"
    assert tenure(f"logs {newest(client).id} --attempt 2").out == "2\n"


def test_it_says_why_it_waits_and_ctrl_c_cancels_and_shows_the_last_words(account, client):
    lease = client.jobs.submit(JobBody(project="default", resources={"cpu": 4}))
    run = account.start("run", "--shell", "trap 'echo saved; exit' TERM; echo up; sleep 60 & wait")
    assert re.search("is waiting.* CPU", run.stderr.readline())
    client.jobs.release(lease.id)
    assert run.stdout.readline() == "up\n"
    run.send_signal(signal.SIGINT)
    assert (run.stdout.read(), run.wait(30)) == ("saved\n", 128 + signal.SIGINT)
    assert newest(client).state == "cancelled"


@pytest.mark.parametrize("script", ["yes", "echo y; sleep 60"])
def test_a_closed_pipe_cancels_the_job_quietly(account, client, script):
    run = account.start("run", "--shell", script)
    assert run.stdout.readline() == "y\n"
    run.stdout.close()
    assert (run.wait(30), run.stderr.read()) == (128 + signal.SIGPIPE, "")
    assert newest(client).state == "cancelled"


def test_lists_show_agents_and_exit_codes(tenure):
    tenure("run --shell 'exit 42'", 42)
    for line, heading, cell in (("jobs --all --limit 1", "EXIT", "42"), ("node", "AGENT", "yes")):
        headings, row = tenure(line).out.splitlines()
        assert row[headings.index(heading) :].split()[0] == cell


def test_node_tokens_and_the_agents_settings(tenure):
    token = tenure("token create rack-1 --node gpu-07 --json").json
    assert (token["role"], token["node"]) == ("node", "gpu-07")
    settings = tenure("scheduler set --node-timeout 2m --output-limit 1MiB --output-retention 1h --json").json
    assert [settings[name] for name in ("node_timeout", "output_limit", "output_retention")] == [
        120,
        1 << 20,
        3600,
    ]
