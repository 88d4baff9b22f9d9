"""A fault in a pass's step for one instance or provider must not stop the cluster: the step is set aside."""

import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..domain.times import SECOND, format_duration

if TYPE_CHECKING:
    from .transaction import Transaction

_logger = logging.getLogger(__name__)

_PAUSE = 5 * SECOND


class CloudFaults:
    """It outlasts a recovery, or the first pass afterwards would fail in the same way."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}
        self._has_skipped = False

    def attempt(self, transaction: "Transaction", subject: str, step: Callable[[], None]) -> bool:
        """Returns whether the step was taken. One that stops halfway raises, so that it is not stored."""
        if transaction.now >= self._until.get(subject, 0):
            self._until.pop(subject, None)
            emitted = len(transaction.records)
            try:
                step()
                return True
            except Exception as error:
                if len(transaction.records) > emitted:
                    self._until[subject] = math.inf
                    _logger.error("A pass failed halfway. Set aside until a restart: %s.", subject)
                    raise
                retry_after = transaction.state.cloud.settings.retry_after
                self._until[subject] = transaction.now + retry_after
                transaction.faults.append(error)
                _logger.exception(
                    "A pass failed. Set aside for %s: %s.", format_duration(retry_after), subject
                )
        self._has_skipped = True
        return False

    def pace(self, again_at: int | None, now: int, *, has_emitted: bool) -> int | None:
        """A plan expects its steps to be taken, and would ask for the same ones at once and for ever."""
        has_skipped, self._has_skipped = self._has_skipped, False
        return now + _PAUSE if has_skipped and not has_emitted and again_at == now else again_at
