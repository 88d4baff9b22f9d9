"""Real commands, run by real agents."""

import random
import re
import sys

import pytest

from support.agent_process import AGENT_ONLY_VARIABLE
from support.commands import cancel, end_of, ended, output_of
from support.server_process import eventually

ON_BOTH = {"count": 2, "constraints": [{"operator": "distinct_hosts"}]}


def variables_of(site, job, **wanted):
    return dict(line.split("=", 1) for line in output_of(site, job, **wanted).decode().split("\0") if line)


def test_a_command_gives_its_two_streams_and_its_exit_code(site):
    job = site.run("sh", "-c", "echo out; echo err >&2; exit 7")
    assert end_of(job) == ("failed", "exit_code", 7)
    assert (output_of(site, job), output_of(site, job, "stderr")) == (b"out\n", b"err\n")


def test_arguments_pass_through_no_shell(site):
    words = ["$HOME; `id`", "", "a b\n*", "żółw"]
    job = site.run("printf", "[%s]", *words)
    assert end_of(job) == ("completed", "exited", 0)
    assert output_of(site, job).decode() == "".join(f"[{word}]" for word in words)


def test_a_job_has_the_submitted_environment_and_none_of_the_agents(site, tmp_path):
    given = {"COLOUR": "grün\n=", "TENURE_TOKEN": "x", "TENURE_ADMIN_TOKEN": "y", "TENURE_ARRAY_INDEX": "9"}
    job = site.run(
        "env", "-0", on="b", directory=str(tmp_path), environment=given | {"CUDA_VISIBLE_DEVICES": "3"}
    )
    variables = variables_of(site, job)
    assert variables.keys() & {*given, AGENT_ONLY_VARIABLE, "TENURE_URL"} == {"COLOUR"}
    expected = {"COLOUR": "grün\n=", "TENURE_JOB_ID": str(job["id"]), "CUDA_VISIBLE_DEVICES": "", "RANK": "0"}
    assert variables.items() >= expected.items()
    assert output_of(site, site.run("pwd", "-P", directory=str(tmp_path))).decode().strip() == str(tmp_path)


def test_the_environment_is_never_on_the_nodes_disk(site, gate):
    job = site.shell(f"echo up; {gate.wait}", on="a", environment={"KEY": "a-well-kept-secret"})
    eventually(lambda: output_of(site, job))
    files = [path.read_bytes() for path in site.a.data.rglob("*") if path.is_file()]
    assert b"up\n" in files
    assert not any(b"a-well-kept-secret" in data or site.a.token.encode() in data for data in files)


def test_a_job_starts_with_a_session_of_its_own_three_files_and_default_signals(site):
    script = "cut -d' ' -f1,5,6 /proc/$$/stat; ls /proc/$$/fd; cat; grep -E 'Sig(Ign|Blk)' /proc/self/status"
    pid, group, session, *rest = output_of(site, site.run("sh", "-c", script)).decode().split()
    assert pid == group == session
    assert rest == ["0", "1", "2", "SigBlk:", "0" * 16, "SigIgn:", "0" * 16]


def test_jobs_see_only_the_gpus_that_they_were_granted(site, gate):
    jobs = [site.shell(f"echo $CUDA_VISIBLE_DEVICES; {gate.wait}", gpu=1) for _ in range(2)]
    gate.open()
    assert [output_of(site, ended(site, job)) for job in jobs] == [b"0\n", b"1\n"]
    assert output_of(site, site.run("printenv", "CUDA_VISIBLE_DEVICES", gpu=2)) == b"0,1\n"


def test_each_job_of_an_array_knows_its_index(site):
    job = {"project": "lab", "resources": {"cpu": 1}, "command": ["printenv", "TENURE_ARRAY_INDEX"]}
    first = site.post("/v1/arrays", {"job": job, "indexes": "0,17"})["id"]
    assert [output_of(site, ended(site, {"id": first + step})) for step in (0, 1)] == [b"0\n", b"17\n"]


def test_the_members_of_a_gang_know_their_ranks_and_their_leader(site):
    job, other = site.run("env", "-0", **ON_BOTH), site.run("env", "-0")
    nodes = [allocation["node"] for allocation in job["allocations"]]
    members = [variables_of(site, job, rank=rank) for rank in (0, 1)]
    assert sorted(nodes) == ["a", "b"]
    for rank, variables in enumerate(members):
        assert {variables[name] for name in ("TENURE_RANK", "RANK", "PET_NODE_RANK")} == {str(rank)}
        assert {variables[name] for name in ("TENURE_SIZE", "WORLD_SIZE", "PET_NNODES")} == {"2"}
        assert {variables[name] for name in ("TENURE_LEADER_ADDRESS", "MASTER_ADDR")} == {"127.0.0.1"}
        assert (variables["TENURE_NODES"], variables["TENURE_NODE"]) == (",".join(nodes), nodes[rank])
    assert members[0]["MASTER_PORT"] == members[1]["MASTER_PORT"] != variables_of(site, other)["MASTER_PORT"]


def test_one_failed_member_ends_its_gang(site):
    job = site.run("sh", "-c", '[ "$TENURE_RANK" = 1 ] && exit 5; sleep 600', **ON_BOTH)
    assert end_of(job) == ("failed", "exit_code", 5)
    assert job["end_reason"]["message"].startswith("Rank 1 on ")


@pytest.mark.parametrize(
    ("program", "directory", "why"),
    [
        ("no-such-program", ".", "no such program on the job's PATH"),
        ("./absent", ".", "there is no such file"),
        ("./not-executable", ".", "Permission denied"),
        ("./saved-on-windows", ".", "the interpreter that it names is missing"),
        ("true", "absent", "absent' cannot be entered: No such file or directory"),
        ("./" + "x" * 5000, ".", "File name too long"),
    ],
    ids=["program", "file", "permission", "interpreter", "directory", "long name"],
)
def test_a_command_that_cannot_start_fails_with_the_reason(site, tmp_path, program, directory, why):
    (tmp_path / "not-executable").write_text("#!/bin/sh\n")
    (tmp_path / "saved-on-windows").write_bytes(b"#!/bin/sh\r\n")
    (tmp_path / "saved-on-windows").chmod(0o755)
    job = site.run(program, directory=str(tmp_path / directory))
    assert end_of(job) == ("failed", "cannot_start", None)
    assert program[:100] in job["end_reason"]["message"]
    assert why in job["end_reason"]["message"]


def test_a_fatal_signal_is_named(site):
    job = site.run("sh", "-c", "kill -USR1 $$")
    assert end_of(job) == ("failed", "signal", 138)
    assert "SIGUSR1" in job["end_reason"]["message"]


def test_each_try_of_a_retried_job_keeps_its_own_output(site):
    job = site.run("sh", "-c", "echo try $TENURE_ATTEMPT; [ $TENURE_ATTEMPT = 3 ]", retries=5)
    assert (job["state"], [one["exit_code"] for one in job["earlier_attempts"]]) == ("completed", [1, 1])
    assert [output_of(site, job, attempt=number) for number in (1, 3)] == [b"try 1\n", b"try 3\n"]


def test_output_is_followed_while_the_job_runs(site, gate):
    job = site.shell(f"printf first; {gate.wait}; printf ' second'")
    assert site.get(f"/v1/jobs/{job['id']}/output?wait=45s")["state"] == "running"
    assert output_of(site, job) == b"first"
    gate.open()
    assert output_of(site, ended(site, job)) == b"first second"


def test_output_of_several_reports_arrives_whole_whatever_its_bytes(site):
    script = (
        "import random, sys; sys.stdout.buffer.write(b'\\xff\\0' + random.Random(1).randbytes(2_000_000))"
    )
    job = site.run(sys.executable, "-c", script)
    assert output_of(site, job) == b"\xff\0" + random.Random(1).randbytes(2_000_000)


def test_a_job_that_prints_without_end_keeps_its_head_and_its_tail_within_the_limit(site):
    site.patch("/v1/scheduler", {"output_limit": "64KiB"})
    job = site.shell(
        "trap 'echo last words; exit' TERM; seq 100000; echo past >&2; while :; do echo on; done"
    )
    eventually(lambda: output_of(site, job, "stderr"))
    cancel(site, job)
    output = output_of(site, ended(site, job))
    assert 60_000 < len(output) <= 65_536
    assert re.fullmatch(
        rb"1\n2\n.*\[tenure: [0-9,]+ bytes of output were dropped here]\n.*last words\n", output, re.S
    )


def test_many_short_jobs_each_run_once(site, tmp_path):
    command = ["sh", "-c", f"echo $TENURE_ARRAY_INDEX >> {tmp_path}/ran"]
    body = {"job": {"project": "lab", "resources": {"cpu": 1}, "command": command}, "indexes": "0-29"}
    array = site.get(f"/v1/arrays/{site.post('/v1/arrays', body)['id']}?wait=45s&until=finished")
    assert array["jobs"] == {"completed": 30}
    assert sorted(map(int, (tmp_path / "ran").read_text().split())) == list(range(30))
