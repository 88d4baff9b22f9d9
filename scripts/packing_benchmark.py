"""Measures how much of a cluster's GPU capacity each placement policy manages to allocate.

    .venv/bin/python scripts/packing_benchmark.py FOLDER --pods pods-default.csv

The method is that of Weng et al.: shuffle the pods, add random copies until they ask for 130% of the GPUs,
and place them one by one, refusing what does not fit and releasing nothing.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple, get_args

from alibaba import CREDIT, WHOLE_GPU, Node, Pod, read_nodes, read_pods

from tenure.api.apply import apply_cluster
from tenure.api.parsers.values import parse_constraints
from tenure.api.schemas.cluster import ClusterBody, ProjectBody
from tenure.api.schemas.queues import Placement, SchedulerBody
from tenure.domain.errors import Refusal
from tenure.domain.job_spec import Allocation, JobSpec, parse_request
from tenure.service.commands.jobs import submit_job
from tenure.service.writer import Command, Request, Writer
from tenure.simulation.driver import SIMULATION
from tenure.simulation.stores import MemoryStore

DEMAND_PERCENT = 130
PROJECT = "trace"

Placed = list[tuple[Pod, Allocation]]


class Packing(NamedTuple):
    """`start_seconds` is the mean CPU time of a request that started."""

    allocated_percent: float
    start_seconds: float


def arrivals(pods: Sequence[Pod], nodes: Sequence[Node], seed: int) -> Iterator[Pod]:
    """Ends before the pod that would take demand past its bound, so a list that is too long is cut."""
    random = Random(seed)
    left = _capacity(nodes) * DEMAND_PERCENT // 100
    for pod in chain(random.sample(pods, len(pods)), (random.choice(pods) for _ in count())):
        left -= pod.gpus * pod.gpu_milli
        if left < 0:
            return
        yield pod


def pack(nodes: Sequence[Node], pods: Sequence[Pod], policy: Placement, seed: int) -> Packing:
    writer = Writer(MemoryStore(), lambda: 0)

    def execute(command: Command) -> Any:
        (result,) = writer.process([Request(command, SIMULATION)]).results
        if not writer.is_sound or (isinstance(result, Exception) and not isinstance(result, Refusal)):
            raise result
        return result

    cluster = ClusterBody(
        nodes={node.name: node.body() for node in nodes},
        projects={PROJECT: ProjectBody()},
        scheduler=SchedulerBody(placement=policy),
    )
    if isinstance(refusal := execute(partial(apply_cluster, cluster=cluster)), Refusal):
        raise refusal
    placed: Placed = []
    seconds = 0.0
    for pod in arrivals(pods, nodes, seed):
        command, began = partial(submit_job, spec=_spec(pod)), time.process_time()
        if not isinstance(job_id := execute(command), Refusal):
            seconds += time.process_time() - began
            run = writer.state.jobs[job_id].held
            assert run is not None
            placed.append((pod, run.allocations[0]))
    for fault in faults(nodes, placed):
        raise SystemExit(f"With {policy} and seed {seed}, {fault}.")
    allocated = sum(pod.gpus * pod.gpu_milli for pod, _ in placed)
    return Packing(100 * allocated / _capacity(nodes), seconds / max(len(placed), 1))


def faults(nodes: Sequence[Node], placed: Placed) -> Iterator[str]:
    """Checks the allocations against the files' own numbers, with none of the scheduler's accounts."""
    by_name = {node.name: node for node in nodes}
    left: Counter[tuple[str, str]] = Counter()
    for node in nodes:
        left[node.name, "CPU"], left[node.name, "memory"] = node.cpu_milli, node.memory_mib
        left.update({(node.name, f"GPU {index}"): WHOLE_GPU for index in range(node.gpus)})
    for pod, allocation in placed:
        if len(set(allocation.gpus)) != pod.gpus:
            yield f"{pod.name} has the wrong number of GPUs"
        if pod.models and by_name[allocation.node].model not in pod.models:
            yield f"{pod.name} has the wrong model of GPU"
        taken = {"CPU": pod.cpu_milli, "memory": pod.memory_mib}
        taken |= {f"GPU {index}": pod.gpu_milli for index in allocation.gpus}
        left.subtract({(allocation.node, resource): amount for resource, amount in taken.items()})
    for (name, resource), amount in left.items():
        if amount < 0:
            yield f"{resource} of {name} is over-committed"


def _capacity(nodes: Sequence[Node]) -> int:
    return sum(node.gpus for node in nodes) * WHOLE_GPU


def _spec(pod: Pod) -> JobSpec:
    resources, _ = parse_request(pod.resources(), pod.name, {})
    constraints = parse_constraints([*pod.constraints()])
    return JobSpec(PROJECT, PROJECT, resources, constraints=constraints, refuse_if_busy=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds the trace's CSV files")
    parser.add_argument("--nodes", default="nodes.csv", help="in the folder, or a full path: %(default)s")
    parser.add_argument("--pods", default="pods-default.csv", help="likewise: %(default)s")
    parser.add_argument(
        "--policies", nargs="+", choices=get_args(Placement), default=["binpack", "least-fragmentation"]
    )
    parser.add_argument("--seeds", type=int, default=10, help="how many runs to average: %(default)s")
    parser.add_argument("--first-seed", type=int, default=0)
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    nodes, pods = read_nodes(options.folder / options.nodes), read_pods(options.folder / options.pods)
    if not _capacity(nodes):
        raise SystemExit(f"No node in {options.nodes} has a GPU.")
    if not any(pod.gpus * pod.gpu_milli > 0 for pod in pods):
        raise SystemExit(f"No pod in {options.pods} asks for a GPU.")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(f"{CREDIT}\n{options.pods} on {len(nodes):,} nodes, seeds {seeds[0]} to {seeds[-1]}")
    print(f"{'policy':<20} {'GPUs allocated':>14} {'least':>7} {'most':>7} {'CPU time of a start':>20}")
    for policy in options.policies:
        try:
            runs = [pack(nodes, pods, policy, seed) for seed in seeds]
        except Refusal as refusal:
            raise SystemExit(refusal.detail) from None
        shares = [run.allocated_percent for run in runs]
        figures = f"{fmean(shares):13.2f}% {min(shares):6.2f}% {max(shares):6.2f}%"
        cost = fmean(run.start_seconds for run in runs) * 1e6
        print(f"{policy:<20} {figures} {cost:17.0f} us", flush=True)


if __name__ == "__main__":
    main()
