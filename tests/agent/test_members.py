"""Records, supervisors and orders, with no agent's loop and no server."""

import json
import os
import re
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.server_process import eventually
from tenure.agent.member import Key, Member, Traces
from tenure.agent.orders import Orders
from tenure.agent.strays import boot_id
from tenure.agent.supervisor.processes import read_process
from tenure.agent.supervisor.protocol import Launch, Order
from tenure.agent.supervisor.spool import Spool
from tenure.api.schemas.agents import OrderView, WorkView

KEY = Key(1, 1, 0)


def start(folder, script, order):
    member = Member(KEY, folder)
    launch = Launch(["sh", "-c", script], str(folder), {"PATH": os.defpath}, None, [], None, {}, 4096)
    member.start(launch, order, Traces(boot_id(), "a-tag", None, {}))
    return member


def exit_of(member):
    return eventually(lambda: member.look() or member.exit)


def test_a_supervisor_enforces_the_time_limit_by_itself(tmp_path):
    member = start(tmp_path, "sleep 600", Order("time_limit", time.monotonic() + 0.2, 600))
    assert (exit_of(member).stopped, member.exit.exit_code) == ("time_limit", 143)


def test_a_later_order_hastens_a_stop(tmp_path):
    member = start(
        tmp_path, "trap 'echo no' TERM; echo up; while :; do sleep 0.02; done", Order("time_limit", None, 600)
    )
    eventually(lambda: member.unsent_bytes("stdout"))
    member.tell(Order("asked", time.monotonic(), 600))
    eventually(lambda: b"no" in member.read_unsent("stdout", 100))
    member.tell(Order("asked", 0, 0))
    assert (exit_of(member).stopped, member.exit.exit_code) == ("asked", 137)


@pytest.mark.parametrize("what", ["pid reused", "rebooted", "the command itself"])
def test_a_pid_in_an_old_record_is_killed_only_if_it_is_still_the_jobs(tmp_path, what):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as process:
        started = read_process(process.pid).started - (what == "pid reused")
        boot = "an-earlier-boot" if what == "rebooted" else boot_id()
        (tmp_path / "process.json").write_text(json.dumps([process.pid, started]))
        (tmp_path / "traces.json").write_text(
            json.dumps({"boot_id": boot, "tag": "t", "cgroup": None, "devices": {}})
        )
        os.mkfifo(tmp_path / "orders")
        fault = exit_of(Member(KEY, tmp_path)).fault
        process.terminate()
    assert (fault, process.returncode) == ("lost", -9 if what == "the command itself" else -15)


def test_an_overtaken_reply_is_ignored_but_a_restored_log_is_followed():
    def view(position, *jobs):
        orders = [
            OrderView(job=job, attempt=1, rank=0, is_stopping=False, stop_in=None, grace=1) for job in jobs
        ]
        return WorkView(revision=str(jobs), position=position, report_every=1, orders=orders)

    orders, long_ago = Orders(), time.monotonic() - 1
    orders.take(view(9), long_ago)
    orders.take(view(8, 1), long_ago)
    assert list(orders.latest.orders) == []
    orders.take(view(3, 2), time.monotonic() + 1)
    assert list(orders.latest.orders) == [Key(2, 1, 0)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([1, 30, 255, 256, 700, 1023, 1024, 1025, 5000]), max_size=6))
def test_a_spool_keeps_all_that_fits_and_else_counts_what_it_drops(tmp_path_factory, sizes):
    path, printed = tmp_path_factory.mktemp("spool") / "stdout", b""
    spool = Spool(str(path), 1024)
    for size in sizes:
        spool.add(data := bytes((len(printed) + step) % 251 for step in range(size)))
        printed += data
    spool.close()
    if len(printed) <= 1024:
        assert path.read_bytes() == printed
        return
    head, dropped, tail = re.split(rb"\n\[tenure: ([0-9,]+) bytes .*?]\n", path.read_bytes())
    assert (printed[: len(head)], printed[-256:]) == (head, tail)
    assert len(head) + int(dropped.replace(b",", b"")) + len(tail) == len(printed)
    assert path.stat().st_size <= 1024
