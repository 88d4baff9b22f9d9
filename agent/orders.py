"""The server's latest word on what should be on the node, from the long poll and from replies to reports."""

import os
import threading
import time
from typing import NamedTuple

from ..api.client import ClientError
from ..api.schemas.agents import OrderView, WorkView
from .link import Link, is_dismissal
from .member import Key
from .supervisor.protocol import Order

_RETRY_SECONDS = 0.5


class Work(NamedTuple):
    """`orders` have their times on this machine's clock."""

    view: WorkView
    received_at: float
    orders: dict[Key, Order]


class Orders:
    """`changed` becomes readable when the long poll has brought `latest`, or a `dismissal`."""

    def __init__(self) -> None:
        self.latest: Work | None = None
        self.dismissal: ClientError | None = None
        self.changed = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._lock = threading.Lock()

    def take(self, view: WorkView, asked_at: float) -> None:
        """An overtaken reply is ignored: it could order a member whose record has been dropped.

        One that was asked for after the latest arrived is newer whatever its position, as it is when the log
        has been restored from a backup.
        """
        with self._lock:
            latest, now = self.latest, time.monotonic()
            if latest is None or view.position >= latest.view.position or asked_at > latest.received_at:
                orders = {Key(one.job, one.attempt, one.rank): _on_own_clock(one, now) for one in view.orders}
                self.latest = Work(view, now, orders)

    def follow(self, link: Link) -> None:
        threading.Thread(target=self._poll, args=[link], name="poll", daemon=True).start()

    def _poll(self, link: Link) -> None:
        while self.dismissal is None:
            asked_at = time.monotonic()
            try:
                self.take(link.wait_for_work(self.latest and self.latest.view.revision), asked_at)
            except ClientError as error:
                if not is_dismissal(error):
                    # The next report meets the same trouble, and tells of it.
                    time.sleep(_RETRY_SECONDS)
                    continue
                self.dismissal = error
            os.eventfd_write(self.changed, 1)


def _on_own_clock(view: OrderView, now: float) -> Order:
    stop_at = None if view.stop_in is None else now + view.stop_in
    return Order("asked" if view.is_stopping else "time_limit", stop_at, view.grace)
