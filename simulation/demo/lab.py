"""The lab's machines and teams, and the work that they bring."""

from collections.abc import Iterator
from heapq import merge
from itertools import count
from math import cos, tau
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from msgspec import convert

from ...api.schemas.cluster import ClusterBody
from ...domain.amounts import CPU, GPU, MEMORY, MODEL_ATTRIBUTE, ONE
from ...domain.constraints import Constraint
from ...domain.job_spec import DEFAULT_QUEUE, JobSpec
from ...domain.times import DAY, HOUR, MINUTE, SECOND, format_instant

# Larger labs run wider jobs rather than more, so that any size is made about as quickly.
_NODES_AT_WIDTH_ONE = 24
_GIB = 1024**3
_CLASS_STARTS, _CLASS_LASTS = 13 * HOUR, 3 * HOUR
_TEAMS = {
    "vision": ["alice", "bob", "chen"],
    "language": ["dara", "emeka", "farah"],
    "speech": ["greta", "hugo"],
    "robotics": ["ines", "jun"],
    "genomics": ["kofi", "lena"],
    "teaching": ["mateo", "noor", "olga"],
}


class _Habit(NamedTuple):
    """A kind of job. `load` is the part of the lab's GPUs, or of its CPU nodes, that it keeps busy."""

    project: str
    names: str
    load: float
    sizes: tuple[int, ...]
    hours: float
    queue: str = DEFAULT_QUEUE
    model: str | None = None
    nodes: int = 1


_HABITS = (
    _Habit("vision", "detector segmenter depth-net", 0.24, (2, 4, 4, 8), 6),
    _Habit("vision", "notebook", 0.006, (1,), 1.5, "interactive"),
    _Habit("language", "pretrain-7b pretrain-13b", 0.15, (8,), 7, model="H100", nodes=2),
    _Habit("language", "finetune reward-model", 0.11, (2, 4, 8), 5),
    _Habit("speech", "conformer vocoder", 0.13, (1, 2, 4), 6),
    _Habit("speech", "transcribe", 0.025, (4,), 3, "overflow", "L40S"),
    _Habit("robotics", "policy-sweep sim-to-real", 0.22, (2, 4, 4), 7, "scavenger"),
    _Habit("genomics", "align call-variants assemble", 0.72, (32, 64, 128), 6, "cpu"),
)


class Submission(NamedTuple):
    time: int
    spec: JobSpec


class Lab:
    def __init__(self, nodes: int) -> None:
        self._h100s, self._cpus = max(nodes * 3 // 10, 2), nodes // 4
        self._a100s = nodes - self._h100s - self._cpus
        self._gpus = 8 * (self._a100s + self._h100s)
        self._width = max(nodes // _NODES_AT_WIDTH_ONE, 1)
        self._seats = max(self._a100s // 6, 1)

    def cluster(self, start: int) -> ClusterBody:
        quotas = {"vision": 0.25, "language": 0.3, "speech": 0.12}
        projects: dict[str, dict[str, Any]] = {name: {"members": users} for name, users in _TEAMS.items()}
        for name, part in quotas.items():
            gpus = round(self._gpus * part / 4) * 4
            projects[name] |= {"private": {GPU: gpus, CPU: 8 * gpus, MEMORY: f"{48 * gpus}GiB"}, "lend": True}
        projects["genomics"]["private"] = {CPU: 64 * self._cpus, MEMORY: f"{128 * self._cpus}GiB"}
        large = {CPU: 96, MEMORY: "768GiB", GPU: 8}
        rented = {"resources": {CPU: 48, MEMORY: "256GiB", GPU: 4}, "attributes": {MODEL_ATTRIBUTE: "L40S"}}
        prices = {CPU: 0.02, GPU: 1.1, "gpu:H100": 2.2}
        described = {
            "nodes": _nodes("a100", self._a100s, large, {MODEL_ATTRIBUTE: "A100"})
            | _nodes("h100", self._h100s, large, {MODEL_ATTRIBUTE: "H100"})
            | _nodes("cpu", self._cpus, {CPU: 128, MEMORY: "512GiB"}, {"kind": "cpu"}),
            "projects": projects,
            "queues": {
                "interactive": {"priority": 10, "max_time_limit": "4h"},
                "scavenger": {"priority": -10},
                "overflow": {"cloud": True},
                "cpu": {"constraints": [{"attribute": "kind", "operator": "=", "value": "cpu"}]},
            },
            "reservations": {
                "course": {
                    "nodes": list(_nodes("a100", self._a100s, {}, {}))[-self._seats :],
                    "start": format_instant(_first_class(start)),
                    "duration": _CLASS_LASTS // SECOND,
                    "repeat": {"every": "day", "zone": "UTC"},
                    "projects": ["teaching"],
                }
            },
            "providers": {
                "cloud": {
                    "driver": "virtual",
                    "types": {"l40s-4": rented | {"price": 7.5}},
                    "max_instances": 3,
                    "idle_timeout": "10m",
                }
            },
            "rates": {
                "standard": {"start": format_instant(start), "private": prices, "shared": prices}
                | {"reserved": prices}
            },
        }
        return convert(described, ClusterBody)

    def submissions(self, start: int, deadline: int) -> Iterator[Submission]:
        """Without end, in order of time. Everyone hurries in the hours before the `deadline`."""
        streams = [self._stream(habit, start, deadline) for habit in _HABITS]
        return merge(*streams, self._classes(start), key=lambda submission: submission.time)

    def _stream(self, habit: _Habit, time: int, deadline: int) -> Iterator[Submission]:
        random, is_cpu = Random(habit.names), habit.queue == "cpu"
        size = fmean(habit.sizes) * habit.nodes * self._width
        gap = size * habit.hours * HOUR / (habit.load * (128 * self._cpus if is_cpu else self._gpus))
        for number in count(1):
            daylight = 1 + 0.6 * cos(tau * (time % DAY - 14 * HOUR) / DAY)
            pace = 2.2 if deadline - 3 * HOUR < time < deadline else daylight
            time += round(random.uniform(0.1, 1.9) * gap / pace / SECOND) * SECOND
            amount = random.choice(habit.sizes)
            spec = JobSpec(
                project=habit.project,
                user=random.choice(_TEAMS[habit.project]),
                name=f"{random.choice(habit.names.split())}-{number}",
                resources={CPU: amount * ONE, MEMORY: 2 * amount * _GIB} if is_cpu else _with_gpus(amount),
                count=habit.nodes * (1 if habit.queue == "overflow" else self._some_width(random)),
                queue=habit.queue,
                preemptible=habit.queue == "scavenger",
                requeue=True,
                time_limit=round(habit.hours * random.uniform(2, 9)) * 15 * MINUTE,
                constraints=(Constraint(MODEL_ATTRIBUTE, "=", habit.model),) if habit.model else (),
            )
            yield Submission(time, spec)

    def _some_width(self, random: Random) -> int:
        return random.randint(1, 2 * self._width - 1)

    def _classes(self, start: int) -> Iterator[Submission]:
        for begins in count(_first_class(start), DAY):
            for place, user in enumerate(_TEAMS["teaching"], 1):
                spec = JobSpec(
                    project="teaching",
                    user=user,
                    name="exercise",
                    resources=_with_gpus(2),
                    count=self._seats,
                    time_limit=2 * HOUR,
                    reservation="course",
                )
                yield Submission(begins + place * 10 * MINUTE, spec)


def _first_class(start: int) -> int:
    return start + (_CLASS_STARTS - start) % DAY


def _with_gpus(gpus: int) -> dict[str, int]:
    return {CPU: 8 * gpus * ONE, GPU: gpus * ONE, MEMORY: 48 * gpus * _GIB}


def _nodes(kind: str, number: int, resources: object, attributes: dict[str, str]) -> dict[str, object]:
    digits = max(len(str(number)), 2)
    node = {"resources": resources, "attributes": attributes}
    return {f"{kind}-{place:0{digits}}": node for place in range(1, number + 1)}
