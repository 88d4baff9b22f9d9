"""Reads Alibaba's cluster-trace-gpu-v2023 (Weng et al., USENIX ATC 2023).

The files are in github.com/hkust-adsl/kubernetes-scheduler-simulator. Amounts stay in their units.
"""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from tenure.api.client import ConstraintBody, NodeBody

CREDIT = "Alibaba cluster-trace-gpu-v2023 (Weng et al., USENIX ATC 2023)"
WHOLE_GPU = 1000

Row = TypeVar("Row")


class Node(NamedTuple):
    name: str
    cpu_milli: int
    memory_mib: int
    gpus: int
    model: str

    def body(self) -> NodeBody:
        resources = {"cpu": f"{self.cpu_milli}m", "memory": f"{self.memory_mib}MiB", "gpu": self.gpus}
        return NodeBody(resources=resources, attributes={"gpu.model": self.model} if self.model else {})


class Pod(NamedTuple):
    """It takes `gpu_milli` thousandths of each of `gpus` devices, of one of `models` if any are given."""

    name: str
    cpu_milli: int
    memory_mib: int
    gpus: int
    gpu_milli: int
    models: tuple[str, ...]

    def resources(self) -> dict[str, str]:
        gpu_milli = self.gpus * self.gpu_milli
        return {"cpu": f"{self.cpu_milli}m", "memory": f"{self.memory_mib}MiB", "gpu": f"{gpu_milli}m"}

    def constraints(self) -> list[ConstraintBody]:
        if not self.models:
            return []
        models = ",".join(self.models)
        return [ConstraintBody(attribute="gpu.model", operator="set_contains_any", value=models)]


def read_nodes(path: Path) -> list[Node]:
    def node(row: dict[str, str]) -> Node:
        return Node(row["sn"], int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpu"]), row["model"])

    return _read(path, node)


def read_pods(path: Path) -> list[Pod]:
    def pod(row: dict[str, str]) -> Pod:
        numbers = (int(row[column]) for column in ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"))
        return Pod(row["name"], *numbers, tuple(filter(None, row.get("gpu_spec", "").split("|"))))

    return _read(path, pod)


def _read(path: Path, convert: Callable[[dict[str, str]], Row]) -> list[Row]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = csv.DictReader(file, restval="")
            try:
                return [convert(row) for row in rows]
            except KeyError as column:
                raise SystemExit(f"{path} has no column {column}.") from None
            except ValueError as error:
                raise SystemExit(f"{path}, line {rows.line_num}: {error}.") from None
    except OSError as error:
        raise SystemExit(f"Cannot read {path}: {error.strerror}.") from None
