"""A promise under `conservative`: it names its nodes, and books them."""

import numpy as np

from ..domain.job import Job
from ..projections.holdings import Integers, Needs, Usage
from ..projections.state import State
from .demand import Terms
from .footprint import Footprint
from .outlook import Opening, Outlook
from .plan import Holding
from .scoring import allocate
from .selection import Choice, Ranking, select


def book_nodes(state: State, outlook: Outlook, job: Job, terms: Terms, opening: Opening) -> Choice:
    """Takes the nodes that came free last, which leaves the longest holes for others."""
    footprint, window, draws = terms.footprint, opening.window, terms.draws
    timeline = outlook.booked_timeline()
    nodes, slots = timeline.latest_freed(footprint, opening.allowed, window.start, window.end)
    choice = _choose(footprint, nodes, slots, opening.model_caps)
    if footprint.gpu:
        allocations = allocate(state, footprint, choice, outlook.room(footprint, opening))
        holding = Holding(state, job, terms.tier, allocations, window.end)
        usage, draws = holding.usage, holding.debits if terms.by_model else draws
    else:
        usage = _usage_without_devices(footprint, choice)
    timeline.book(usage, window.start, window.end)
    outlook.book(draws, window)
    return choice


def _choose(footprint: Footprint, nodes: Integers, slots: Integers, model_caps: list[int] | None) -> Choice:
    """Fills the nodes in their order, as far as rules and caps allow. They are known to suffice."""
    if model_caps is None and not footprint.gang_rules:
        choice: Choice = []
        wanted = footprint.count
        for column, fitting in zip(nodes[:wanted].tolist(), slots[:wanted].tolist(), strict=True):
            choice.append((column, min(fitting, wanted)))
            if (wanted := wanted - fitting) <= 0:
                break
        return choice
    on_each, places = np.zeros((2, len(footprint.usable)), np.int64)
    on_each[nodes], places[nodes] = slots, np.arange(len(nodes))
    in_order = select(footprint, on_each, model_caps, Ranking(places))
    return in_order or select(footprint, on_each, model_caps) or []


def _usage_without_devices(footprint: Footprint, choice: Choice) -> Usage:
    one = footprint.needs
    takes: dict[int, Needs] = {
        column: one if count == 1 else [(row, amount * count) for row, amount in one]
        for column, count in choice
    }
    return Usage(takes, footprint.table.devices.stop)
