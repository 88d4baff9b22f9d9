"""Limits, against plain folders that stand in for a cgroup v2 tree. No kernel enforces anything here."""

import os

import pytest

from support.commands import end_of, ended, printed_pids
from tenure.agent.cgroups import use_cgroup, use_own_cgroup
from tenure.agent.errors import AgentError


def fake_cgroup(folder, controllers="cpuset cpu io memory", pids=()):
    folder.mkdir(parents=True)
    (folder / "cgroup.controllers").write_text(f"{controllers}\n")
    (folder / "cgroup.procs").write_text("".join(f"{pid}\n" for pid in pids))
    return folder


def fake_proc(folder, own, kind="cgroup2"):
    (folder / "mounts").write_text(f"proc /proc proc rw 0 0\ncgroup {folder}/tree {kind} rw 0 0\n")
    (folder / "cgroup").write_text(f"4:memory:/elsewhere\n0::/{own}\n")
    return folder


def test_a_job_enters_a_cgroup_with_its_limits_and_an_out_of_memory_kill_is_named(site, third_agent, gate):
    tree = fake_cgroup(gate.path.with_name("tree"))
    third_agent("--run-as-self", "--cgroup", tree).start()
    job = site.shell(f"echo $$; {gate.wait}; kill -KILL $$", on="c", cpu=1.5, memory="64MiB")
    [pid] = printed_pids(site, job)
    [own] = tree.glob(f"job-{job['id']}-*")
    assert {path.name: path.read_text() for path in own.iterdir()} == {
        "cgroup.procs": str(pid),
        "cpu.max": "150000 100000",
        "memory.max": str(64 << 20),
        "memory.oom.group": "1",
        "memory.swap.max": "0",
    }
    (own / "memory.events").write_text("low 0\nmax 12\noom 1\noom_kill 1\n")
    gate.open()
    assert end_of(ended(site, job)) == ("failed", "out_of_memory", 137)
    assert end_of(site.run("sh", "-c", "kill -KILL $$", on="c", memory="64MiB")) == ("failed", "signal", 137)


def test_an_agent_that_has_a_cgroup_to_itself_moves_into_a_leaf(tmp_path):
    own = fake_cgroup(tmp_path / "tree/unit", pids=[os.getpid()])
    assert use_own_cgroup(fake_proc(tmp_path, "unit")).folder == own
    assert (own / "agent/cgroup.procs").read_text() == str(os.getpid())
    assert (own / "cgroup.subtree_control").read_text() == "+cpu +memory"
    assert use_own_cgroup(fake_proc(tmp_path, "unit/agent")).folder == own


@pytest.mark.parametrize(
    ("controllers", "others", "kind", "why"),
    [
        ("cpu memory", [1], "cgroup2", "shares the cgroup"),
        ("", [], "cgroup2", "neither the cpu nor the memory controller"),
        ("cpu memory", [], "cgroup", "no cgroup v2"),
    ],
)
def test_a_cgroup_that_cannot_be_used_is_left_as_it_is(tmp_path, controllers, others, kind, why):
    own = fake_cgroup(tmp_path / "tree/unit", controllers, [*others, os.getpid()])
    with pytest.raises(AgentError, match=why):
        use_own_cgroup(fake_proc(tmp_path, "unit", kind))
    assert sorted(path.name for path in own.iterdir()) == ["cgroup.controllers", "cgroup.procs"]


def test_only_what_has_a_controller_and_was_asked_for_is_limited(tmp_path):
    cgroups = use_cgroup(fake_cgroup(tmp_path / "tree", "cpu"))
    assert cgroups.limits({"cpu": 0.001, "memory": 1 << 30}) == {"cpu.max": "1000 100000"}
    assert cgroups.limits({"gpu": 1}) == {}
    with pytest.raises(AgentError, match="cannot be used"):
        use_cgroup(tmp_path / "not-a-cgroup")
