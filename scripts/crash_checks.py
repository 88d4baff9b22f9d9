"""What must hold after the crash run. Each check yields the faults that it finds.

Use is added up here, from the trace's own numbers and the places that jobs were given. None of the server's
totals is read. Nothing is released in the run, so what fits at its end fitted at every moment.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from alibaba import WHOLE_GPU, Node, Pod

from tenure.api.schemas.jobs import JobView


class Team(NamedTuple):
    """A project's quotas, in the trace's units: thousandths of a CPU or GPU, and MiB."""

    private: dict[str, int]
    shared_limit: dict[str, int]


class Books:
    """Who holds what. `private` and `shared` are by project, and `devices` by node and index."""

    def __init__(self, nodes: Iterable[Node], pods: Iterable[Pod], jobs: Iterable[JobView]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.on_node: dict[str, Counter[str]] = defaultdict(Counter)
        self.devices: Counter[tuple[str, int]] = Counter()
        self.private: dict[str, Counter[str]] = defaultdict(Counter)
        self.shared: dict[str, Counter[str]] = defaultdict(Counter)
        self._misplaced: list[str] = []
        pod_named = {pod.name: pod for pod in pods}
        for job in jobs:
            if job.state == "running":
                self._enter(job, pod_named[job.name])

    def node_faults(self) -> Iterator[str]:
        yield from self._misplaced
        for name, used in self.on_node.items():
            yield from _excess(f"node {name}", used, capacity_of([self.nodes[name]]))
        for (name, index), used in self.devices.items():
            if used > (WHOLE_GPU if 0 <= index < self.nodes[name].gpus else 0):
                yield f"device {index} of node {name} holds {used} thousandths"

    def quota_faults(self, teams: Mapping[str, Team]) -> Iterator[str]:
        for name, team in teams.items():
            bounds = promise_of(team)
            if "gpu" not in team.private:
                bounds = {f"gpu:{node.model}": 0 for node in self.nodes.values()} | bounds
            yield from _excess(f"the private quota of {name}", self.private[name], bounds)
            yield from _excess(f"the shared limit of {name}", self.shared[name], team.shared_limit)
        yield from _excess("the shared pool", self.pool_use(), self.pool_size(teams))

    def pool_use(self) -> Counter[str]:
        return sum(self.shared.values(), Counter())

    def pool_size(self, teams: Mapping[str, Team]) -> dict[str, int]:
        promised = sum((Counter(promise_of(team)) for team in teams.values()), Counter())
        return {name: amount - promised[name] for name, amount in capacity_of(self.nodes.values()).items()}

    def _enter(self, job: JobView, pod: Pod) -> None:
        (allocation,) = job.allocations
        node, indexes = self.nodes[allocation.node], {gpu.index for gpu in allocation.gpus}
        if len(indexes) != pod.gpus or (pod.models and node.model not in pod.models):
            self._misplaced.append(f"{pod.name} has devices {sorted(indexes)} of model {node.model}")
        gpu = pod.gpus * pod.gpu_milli
        amounts = {"cpu": pod.cpu_milli, "memory": pod.memory_mib, "gpu": gpu, f"gpu:{node.model}": gpu}
        self.on_node[node.name].update(amounts)
        self.devices.update({(node.name, index): pod.gpu_milli for index in indexes})
        (self.private if job.tier == "private" else self.shared)[job.project].update(amounts)


def capacity_of(nodes: Iterable[Node]) -> Counter[str]:
    capacity: Counter[str] = Counter()
    for node in nodes:
        gpu = node.gpus * WHOLE_GPU
        capacity.update({"cpu": node.cpu_milli, "memory": node.memory_mib, "gpu": gpu})
        capacity[f"gpu:{node.model}"] += gpu
    return capacity


def promise_of(team: Team) -> dict[str, int]:
    by_model = sum(amount for name, amount in team.private.items() if name.startswith("gpu:"))
    return {"gpu": by_model} | team.private


def history_faults(acknowledged: Iterable[JobView], jobs: Iterable[JobView]) -> Iterator[str]:
    """Every reply still stands, and no pod has two jobs."""
    jobs_of: dict[str | None, list[JobView]] = defaultdict(list)
    for job in jobs:
        jobs_of[job.name].append(job)
    for name, twins in jobs_of.items():
        if len(twins) > 1:
            yield f"{name} was doubled: it is jobs {[job.id for job in twins]}"
    for reply in acknowledged:
        job = next((job for job in jobs_of[reply.name] if job.id == reply.id), None)
        if job is None:
            yield f"{reply.name}, acknowledged as job {reply.id}, was lost"
        elif reply.state == "running" and job != reply:
            yield f"job {job.id} was granted {reply.allocations}, and is {job.state} on {job.allocations}"


def _excess(what: str, used: Counter[str], bounds: Mapping[str, int]) -> Iterator[str]:
    for resource, bound in bounds.items():
        if used[resource] > bound:
            yield f"{what} holds {used[resource]:,} of {resource}, above {bound:,}"
