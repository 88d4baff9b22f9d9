"""The cluster at a glance: what is in use, who holds it, who waits, and the nodes."""

from collections import Counter, defaultdict
from heapq import nlargest, nsmallest
from typing import NamedTuple

from ...domain.amounts import CPU, GPU, MEMORY, add, to_numbers
from ...domain.job_events import WAITING
from ...domain.node import Node, NodeState
from ...domain.times import DAY, MINUTE
from ...projections.state import State
from ..schemas.cluster import ProjectView
from ..views.cluster import status_view
from ..views.jobs import job_view
from ..views.projects import project_view
from ..views.sentences import wait_words
from .charts import Axis, stack
from .frame import Frame
from .holdings import Holdings
from .rows import family_of, in_order
from .spelling import scarcest_first

_PROJECTS_SHOWN = 12
_JOBS_SHOWN = 6
_FAMILIES_SHOWN = 12
_CELLS_IN_A_FAMILY = 2000
_SLICES = 288


class Cell(NamedTuple):
    """`look` is a state other than ready, or how full the node is, in quarters."""

    name: str
    look: str
    note: str


def overview_page(frame: Frame) -> tuple[str, dict[str, object]]:
    moment = frame.moment
    state, installed = moment.state, to_numbers(moment.state.pool.installed)
    resources = scarcest_first(name for name in (GPU, CPU, MEMORY) if installed.get(name)) or [CPU]
    axis = Axis(min(max(frame.now - DAY, frame.beginning), frame.now - 10 * MINUTE), frame.now)
    held, main = Holdings(frame, axis.start), resources[0]
    used, cells = _survey(state)
    waiting = [job for job in state.jobs.values() if job.state in WAITING]
    busiest = nlargest(
        _PROJECTS_SHOWN,
        state.projects.values(),
        lambda project: project.private_use.get(main, 0) + project.shared_use.get(main, 0),
    )
    projects = [project_view(moment, project) for project in sorted(busiest, key=lambda one: one.name)]
    return "overview.html", {
        "status": status_view(moment, frame.viewer),
        "resources": resources,
        "installed": installed,
        "used": to_numbers(used),
        "rented": len(state.instances),
        "palette": held.palette,
        "chart": stack(
            held.levels(axis, main, _SLICES),
            held.palette,
            axis.ticks(frame.visit.zone),
            installed.get(main, 0),
        ),
        "projects": projects,
        "scales": {name: max((_reach(one, name) for one in projects), default=0) for name in resources},
        "waiting_in": Counter(job.spec.project for job in waiting),
        "waiting": len(waiting),
        "longest_waiting": [
            job_view(job, moment, frame.viewer)
            for job in nsmallest(_JOBS_SHOWN, waiting, lambda job: job.job_id)
        ],
        "wait_words": wait_words,
        "families": cells,
        "most_cells": _CELLS_IN_A_FAMILY,
    }


def _reach(project: ProjectView, resource: str) -> float:
    """How long its meter is: its quota or its private use, and then its shared use."""
    quota = project.private.get(resource, 0)
    private = max(0 if isinstance(quota, str) else quota, project.used.private.get(resource, 0))
    return private + project.used.shared.get(resource, 0)


def _survey(state: State) -> tuple[dict[str, int], dict[str, list[Cell]]]:
    """What is held on owned nodes, and a cell for each node, by family."""
    on_node: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for job in state.index.holding.values():
        for allocation in job.run.allocations if job.run else ():
            add(on_node[allocation.node], job.spec.resources)
    used: dict[str, int] = {}
    families: defaultdict[str, list[Cell]] = defaultdict(list)
    has_families = len(set(map(family_of, state.nodes))) <= _FAMILIES_SHOWN
    for name in in_order(state.nodes):
        if "@" not in name:
            add(used, on_node[name])
        family = family_of(name).rstrip("@") if has_families else ""
        families[family or "all"].append(_cell(state, state.nodes[name], on_node[name]))
    return used, families


def _cell(state: State, node: Node, used: dict[str, int]) -> Cell:
    part = max(
        (used.get(name, 0) / size for name, size in node.settings.resources.items() if size), default=0
    )
    look = f"fill{min(max(int(part * 4), 1), 4) if part else 0}"
    if node.state is not NodeState.READY:
        look = node.state.value
    elif state.reserved_now[node.name]:
        look = "reserved"
    return Cell(node.name, look, f"{node.name}: {node.state.value}, {part:.0%} in use")
