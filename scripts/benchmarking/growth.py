"""Tenure as its work and its history grow."""

from collections import Counter
from collections.abc import Iterator
from itertools import count

from .checks import expect
from .contests import JOBS, NODES, fill_and_restart, place_on_new_cluster
from .figures import Figure
from .load import Clients
from .tenure_server import TenureServer
from .trial import CLIENTS, Trial, megabytes

TIME_GROWTH = Figure("ten times the nodes and jobs: time", "x", bound=10)
MEMORY_GROWTH = Figure("ten times the nodes and jobs: memory", "x", bound=10)
RESTART = Figure("restart after SIGKILL, 5,000 running and 1M events of history", "s", bound=3)

_JOBS_IN_A_ROUND = 10_000
# How much the peak of the last quarter of the run may exceed that of the second, and still count as flat.
_FLAT = 1.1


def tenfold(trial: Trial) -> None:
    nodes, jobs = trial.nodes(NODES), trial.scaled(JOBS)
    _, seconds, memory = place_on_new_cluster(trial, nodes, jobs)
    _, more_seconds, more_memory = place_on_new_cluster(trial, 10 * nodes, 10 * jobs)
    trial.record(TIME_GROWTH, more_seconds / seconds)
    trial.record(MEMORY_GROWTH, more_memory / memory)


def history(trial: Trial) -> None:
    """The server makes the history once, and is then filled, killed and restarted for each run."""
    jobs, events = trial.scaled(JOBS), trial.scaled(1_000_000)
    with trial.cluster(trial.nodes(NODES), jobs) as server:
        for position in _rounds(server, min(_JOBS_IN_A_ROUND, trial.scaled(200_000))):
            if position >= events:
                break
        for _ in range(trial.settings.runs):
            server.await_audit()
            trial.record(RESTART, fill_and_restart(trial, server, jobs))
            running = [job.id for job in server.admin.jobs.list(state="running")]
            with Clients(server.port, CLIENTS) as clients:
                clients.send([server.admin_request("POST", f"/v1/jobs/{job}/release") for job in running])


def churn(trial: Trial) -> None:
    size = min(_JOBS_IN_A_ROUND, trial.scaled(250_000))
    rounds, samples = max(4, trial.scaled(1_000_000) // size), trial.details["megabytes"]
    with trial.cluster(NODES, size) as server:
        with trial.metered(server):
            for number, _ in zip(range(1, rounds + 1), _rounds(server, size), strict=False):
                samples.append({"finished_jobs": number * size, **megabytes(server)})
        server.check(0)
        newest = next(server.admin.jobs.list(state="finished", order="desc", limit=1))
        expect("the last finished job", newest.id, rounds * size)
    for part in ("server", "reader"):
        early = max(sample[part] for sample in samples[rounds // 4 : rounds // 2])
        late = max(sample[part] for sample in samples[-(rounds // 4) :])
        title = f"a million finished jobs: {part}'s memory"
        trial.record(Figure(f"{title} in the last quarter", "MB"), late)
        trial.record(Figure(f"{title}, last quarter over second", "x", bound=_FLAT), late / early)


def _rounds(server: TenureServer, size: int) -> Iterator[int]:
    """Submits an array, lets a tenth of it run, and ends it all, over and over. Yields the log's positions.

    The reader is let fall one round behind and no more, since the writer keeps what is not yet stored.
    """
    position, running = None, max(1, size // 10)
    with Clients(server.port) as client:
        for number in count():
            array = client.call(server.array_request(number, size, running)).json()["id"]
            client.call(server.request(number, "GET", f"/v1/jobs/{array + running - 1}?wait=10m"))
            released = client.call(server.request(number, "POST", f"/v1/arrays/{array}/release")).json()
            ends = Counter(completed=running, cancelled=size - running)
            expect("how an array's jobs ended", Counter(released["jobs"]), ends)
            if position:
                server.await_audit(position)
            yield (position := server.admin.status().position)
