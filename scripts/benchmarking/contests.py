"""The workloads that Tenure and Nomad both run, through the same code."""

import signal
import time
from statistics import median

from .figures import Figure
from .load import Clients
from .trial import CLIENTS, Server, Trial, first_success, megabytes

NODES = 1000
JOBS = 5000

PLACED = Figure("5,000 jobs submitted and placed, 1,000 nodes", "/s", lead=15)
PLACED_LARGE = Figure("5,000 jobs submitted and placed, 10,000 nodes", "/s", lead=30)
ACKNOWLEDGED = Figure("submissions acknowledged durably", "/s", lead=1.5)
MEMORY = Figure("memory with 5,000 jobs running, all processes", "MB")
ARRAY = Figure("an array of 10,000 placed", "/s", lead=15)
IDLE = Figure("one client on an idle cluster, submit to placed, p50", "ms", lead=3)
RESTART = Figure("restart after SIGKILL, 5,000 jobs running", "s", lead=3)


def place(trial: Trial) -> None:
    jobs = trial.scaled(JOBS)
    acknowledged, placed, memory = place_on_new_cluster(trial, trial.nodes(NODES), jobs)
    trial.record(PLACED, jobs / placed)
    trial.record(ACKNOWLEDGED, jobs / acknowledged)
    trial.record(MEMORY, memory)


def place_large(trial: Trial) -> None:
    jobs = trial.scaled(JOBS)
    _, placed, _ = place_on_new_cluster(trial, trial.nodes(10 * NODES), jobs)
    trial.record(PLACED_LARGE, jobs / placed)


def array(trial: Trial) -> None:
    size = trial.scaled(10_000)
    with trial.cluster(trial.nodes(NODES), size) as server, Clients(server.port) as client:
        with trial.metered(server):
            reply = client.call(server.array_request(0, size))
            seconds = server.await_placed(client, [reply], size) - reply.sent_at
        server.check(size)
    trial.record(ARRAY, size / seconds)


def idle(trial: Trial) -> None:
    jobs, times = trial.scaled(300), []
    with trial.cluster(trial.nodes(NODES), jobs) as server, Clients(server.port) as client:
        with trial.metered(server):
            for number in range(jobs):
                reply = client.call(server.job_request(number))
                times.append(server.await_placed(client, [reply], 1) - reply.sent_at)
        server.check(jobs)
    trial.record(IDLE, median(times) * 1000)


def restart(trial: Trial) -> None:
    jobs = trial.scaled(JOBS)
    with trial.cluster(trial.nodes(NODES), jobs) as server:
        trial.record(RESTART, fill_and_restart(trial, server, jobs))


def place_on_new_cluster(trial: Trial, nodes: int, jobs: int) -> tuple[float, float, float]:
    """Seconds until all were acknowledged, and until all were placed; then megabytes."""
    with trial.cluster(nodes, jobs) as server:
        with trial.metered(server):
            acknowledged, placed = submit_and_place(server, jobs)
        memory = sum(megabytes(server).values())
        server.check(jobs)
    return acknowledged, placed, memory


def submit_and_place(server: Server, jobs: int) -> tuple[float, float]:
    requests = [server.job_request(number) for number in range(jobs)]
    with Clients(server.port, CLIENTS) as clients:
        replies = clients.send(requests)
        placed_at = server.await_placed(clients, replies, jobs)
    began = replies[0].sent_at
    return max(reply.received_at for reply in replies) - began, placed_at - began


def fill_and_restart(trial: Trial, server: Server, jobs: int) -> float:
    """Seconds from the new process's launch to its first acknowledged write, which adds one job."""
    submit_and_place(server, jobs)
    with trial.metered(server, restarts=True):
        server.end(signal.SIGKILL)
        began = time.perf_counter()
        server.launch()
        reply = first_success(server, server.job_request(jobs))
    with Clients(server.port) as client:
        server.await_placed(client, [reply], jobs + 1)
    server.check(jobs + 1)
    return reply.received_at - began
