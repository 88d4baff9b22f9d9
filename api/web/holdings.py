"""What was held on each node over a stretch of time, as columns, so that a chart of any size is quick."""

from collections import Counter

import numpy as np

from ...domain.amounts import to_number
from ...projections.spans import NOBODY, Account, Place, Use
from .charts import Axis, Palette, Times, Values
from .frame import Frame


class Holdings:
    """A job's `ends` are no later than the frame's moment, where it `is_open`."""

    def __init__(self, frame: Frame, since: int) -> None:
        tables, now = frame.reader.audit.spans, frame.now
        spans = tables.between(since, now + 1, frame.reader.reach(frame.at))
        account_ids, account_of = np.unique(spans["account"], return_inverse=True)
        place_ids, place_of = np.unique(spans["place"], return_inverse=True)
        self.accounts = tables.parts(Account, account_ids.tolist())
        self.nodes = [place.node for place in tables.parts(Place, place_ids.tolist())]
        is_job = spans["job_id"] != NOBODY
        self.job_ids: Times = spans["job_id"][is_job]
        self.starts: Times = spans["start"][is_job]
        self.ends: Times = np.minimum(spans["end"][is_job], now)
        self.is_open = spans["end"][is_job] > now
        self.account_of: Times = account_of[is_job]
        self.node_of: Times = place_of[is_job]
        # The node, the reservation, the start and the end of each stretch for which a node was kept.
        is_kept = np.array([one.reservation is not None for one in self.accounts], bool)[account_of]
        columns = np.column_stack([place_of, account_of, spans["start"], np.minimum(spans["end"], now)])
        kept: list[list[int]] = columns[is_kept].tolist()
        self.reserved = [
            (self.nodes[place], self.accounts[account].reservation or "", start, end)
            for place, account, start, end in kept
        ]
        uses: list[int] = np.bincount(self.account_of, minlength=len(self.accounts)).tolist()
        weights: Counter[str] = Counter()
        for account, count in zip(self.accounts, uses, strict=True):
            if account.use is Use.JOBS:
                weights[account.project or ""] += count
        self.palette = Palette(weights, frame.moment.state.projects)
        places = [
            self.palette.place(one.project or "") if one.use is Use.JOBS else 0 for one in self.accounts
        ]
        self.series: Times = np.array(places, np.int64)[self.account_of]

    def amounts(self, resource: str) -> Values:
        each = [to_number(resource, dict(account.amounts).get(resource, 0)) for account in self.accounts]
        return np.array(each, np.float64)[self.account_of]

    def levels(self, axis: Axis, resource: str, slices: int) -> Values:
        shape = len(self.palette.shown), slices
        return axis.levels(self.starts, self.ends, self.amounts(resource), self.series, shape)
