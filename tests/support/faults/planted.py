"""Bugs that are put into the product in memory, to show that the simulation sees them."""

import inspect
import textwrap
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from tenure.scheduler import rooms
from tenure.service.cloud.reconciler import Reconciler
from tenure.service.commands import agents
from tenure.service.transaction import Transaction
from tenure.service.writer import Writer


class Bug(NamedTuple):
    """`right` is replaced by `wrong` in the function's source. `symptom` is what the checker should say."""

    function: Callable
    right: str
    wrong: str
    symptom: str


BUGS = {
    "reply-before-commit": Bug(
        Writer.process,
        "self._store.append(transaction.records)",
        "self._store.append(vars(self).pop('unsaved', [])); self.unsaved = transaction.records",
        "events that the log does not hold",
    ),
    "double-refund": Bug(
        Transaction._change_alone,
        "self.emit(project.refund(job.job_id, *before))",
        "list(map(self.emit, [project.refund(job.job_id, *before)] * (1 + (job.state == 'pending'))))",
        "was refunded twice",
    ),
    "forgotten-key": Bug(Writer._run, " or receipts.get(whose)", "", "took effect"),
    "trusted-clock": Bug(
        Writer.now, "max(self._clock(), self.state.time)", "self._clock()", "time went back"
    ),
    "blind-relaunch": Bug(
        Reconciler._is_to_launch, "instance.instance_id in self._not_made", "True", "was launched twice"
    ),
    "inherited-work": Bug(agents.join, "if is_replacement:", "if False:", "was started twice"),
    "boundless-pool": Bug(rooms._pool_draws, "return [Draw(POOL, charge)]", "return []", "passes the pool's"),
}


@contextmanager
def planted(name):
    function, right, wrong, _ = BUGS[name]
    source, original, made = textwrap.dedent(inspect.getsource(function)), function.__code__, {}
    assert source.count(right) == 1, f"{function.__qualname__} has changed, so {name} must be planted anew"
    exec(source.replace(right, wrong), function.__globals__, made)
    function.__code__ = made[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original
