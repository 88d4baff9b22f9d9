"""The agent's loop: it makes the members on the node match the server's orders, and reports on them.

All that matters is on disk or with the supervisors, so the agent may die at any point.
"""

import logging
import os
import select
import time
from collections.abc import Callable
from contextlib import suppress

from ..api.client import ApiError, ClientError, Conflict, Unavailable
from ..api.schemas.agents import ExitBody, JoinBody, JoinedView, LaunchView
from .errors import AgentError, Dismissed
from .launcher import Launcher
from .link import Link, is_dismissal
from .member import Key
from .orders import Orders, Work
from .records import Records
from .reports import Reporter
from .supervisor.protocol import Order
from .supervisor.spawn import CannotStart, cannot_start

_logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_RETRY_SECONDS = 0.5
# A long run of starts must not hold up the heartbeat.
_STARTING_SECONDS = 0.1
# The other refusals of a join may be a slip in a flag or a token, which should not cost the jobs.
_DISMISSALS_AT_JOIN = ("token_revoked", "agent_running")
_KILL_NOW = Order("asked", stop_at=0, grace=0)


class Agent:
    def __init__(self, link: Link, records: Records, launcher: Launcher) -> None:
        self._link, self._records, self._launcher = link, records, launcher
        self._orders = Orders()
        self._reporter = Reporter(link, records, self._orders)
        self._passed_on: str | None = None
        self._start_after = 0.0
        self._trouble: str | None = None
        self._is_starting = self._is_leaving = False

    def run(self, body: JoinBody, on_joined: Callable[[JoinedView], None]) -> None:
        """Ends only by raising: an `AgentError`, or `SystemExit` after `leave`."""
        self._look()
        self._launcher.check_devices(self._records.running())
        on_joined(self._join(body))
        # The first report comes before any start, so that the server can see which records are missing.
        while self._orders.latest is None:
            self._attempt(self._reporter.send)
            time.sleep(_RETRY_SECONDS if self._trouble else 0)
        self._orders.follow(self._link)
        while self._orders.dismissal is None:
            work = self._orders.latest
            self._look()
            self._pass_on(work)
            if self._can_start(work) and self._start_after <= time.monotonic():
                self._start_after = time.monotonic() + _RETRY_SECONDS
                self._attempt(self._start_some)
            if self._reporter.due_at() <= time.monotonic():
                self._attempt(self._reporter.send)
            elif work is self._orders.latest:
                start_at = self._start_after if self._can_start(work) else float("inf")
                self._sleep(until=min(self._reporter.due_at(), start_at))
        raise self._dismissed(self._orders.dismissal)

    def leave(self) -> None:
        """For a signal's handler. The jobs go on, and one that is being started is not left half so."""
        self._is_leaving = True
        if not self._is_starting:
            raise SystemExit(0)

    def _join(self, body: JoinBody) -> JoinedView:
        while True:
            try:
                joined = self._link.join(body)
                break
            except ClientError as error:
                if error.code in _DISMISSALS_AT_JOIN and self._records.running():
                    raise self._dismissed(error) from None
                if isinstance(error, ApiError) and not isinstance(error, Unavailable) and error.status < 500:
                    node = self._records.identity.node
                    mend = f" Make one with `tenure token create {node} --node {node}`."
                    needs_token = error.code in ("forbidden", "token_unknown")
                    raise AgentError(f"Cannot join: {error}{mend if needs_token else ''}") from None
                self._note_trouble(error)
            time.sleep(_RETRY_SECONDS)
            self._look()
        if self._records.identity.cluster_id != joined.cluster_id:
            if self._records.running():
                _logger.warning("The jobs that run here belong to another cluster, and are being killed.")
            self._end_all()
            self._records.identity.cluster_id = joined.cluster_id
            self._records.save_identity()
        return joined

    def _look(self) -> None:
        for member in self._records.running():
            member.look()
            if exit := member.exit:
                _logger.info("%s ended. %s", member.key, exit.message or f"Its code is {exit.exit_code}.")

    def _pass_on(self, work: Work) -> None:
        if work.view.revision == self._passed_on:
            return
        self._passed_on, self._start_after = work.view.revision, 0
        for member in self._records.running():
            if member.key not in work.orders:
                _logger.warning("%s is no longer granted, and is being killed.", member.key)
            member.tell(work.orders.get(member.key, _KILL_NOW))

    def _can_start(self, work: Work) -> bool:
        """A stale member may hold what a new one has been granted."""
        is_clear = all(member.key in work.orders for member in self._records.running())
        return is_clear and not work.orders.keys() <= self._records.members.keys()

    def _start_some(self) -> None:
        work, until = self._orders.latest, time.monotonic() + _STARTING_SECONDS
        # Newer orders are passed on first, since they may make a member stale.
        if work is None or work.view.revision != self._passed_on:
            return
        views: dict[int, LaunchView] = {}
        for key in sorted(work.orders.keys() - self._records.members.keys()):
            if time.monotonic() > until:
                self._start_after = 0
                return
            order = work.orders[key]
            if order.why == "asked":
                self._end_unstarted(key, ExitBody(stopped="asked"))
                continue
            try:
                views[key.job] = views.get(key.job) or self._link.launch(key.job)
            except Conflict as error:
                if error.code == "environment_lost":
                    self._end_unstarted(key, ExitBody(fault="cannot_start", message=error.detail))
                elif error.code != "not_granted":
                    raise
            else:
                self._start(key, views[key.job], order)

    def _start(self, key: Key, view: LaunchView, order: Order) -> None:
        place = next((place for place in view.places if place.rank == key.rank), None)
        if place is None or view.attempt != key.attempt:
            return
        self._is_starting = True
        try:
            self._launcher.start(self._records.add(key), view, place, order)
            _logger.info("%s of %s started.", key, view.user)
        except (CannotStart, OSError) as error:
            message = cannot_start(view.command, str(error))
            self._end_unstarted(key, ExitBody(fault="cannot_start", message=message))
        finally:
            self._is_starting = False
        if self._is_leaving:
            self.leave()

    def _end_unstarted(self, key: Key, exit: ExitBody) -> None:
        if key not in self._records.members:
            with suppress(OSError):
                self._records.add(key)
        self._records.members[key].end_unstarted(exit)
        _logger.info("%s was not started. %s", key, exit.message or "It had been stopped.")

    def _attempt(self, call: Callable[[], None]) -> None:
        try:
            call()
        except ClientError as error:
            if is_dismissal(error):
                raise self._dismissed(error) from None
            self._note_trouble(error)
        else:
            if self._trouble:
                _logger.info("The server answers again.")
            self._trouble = None

    def _note_trouble(self, error: ClientError) -> None:
        if error.code != self._trouble:
            _logger.warning("%s Jobs go on, and the agent keeps trying.", error)
        self._trouble = error.code

    def _dismissed(self, error: ClientError) -> Dismissed:
        self._end_all()
        node = self._records.identity.node
        return Dismissed(f"This is no longer the agent of node {node}, and has ended its jobs. {error}")

    def _end_all(self) -> None:
        for member in self._records.running():
            member.tell(_KILL_NOW)
        while self._records.running():
            self._sleep(until=float("inf"))
            self._look()
        for key in list(self._records.members):
            self._records.drop(key)

    def _sleep(self, until: float) -> None:
        """Wakes early for new orders, for a supervisor's end, and to look for output."""
        poll, running = select.poll(), self._records.running()
        poll.register(self._orders.changed, select.POLLIN)
        for member in running:
            if member.orders is not None:
                poll.register(member.orders, select.POLLERR)
        poll.poll(max(0, min(until - time.monotonic(), _LOOK_SECONDS if running else 60)) * 1000)
        with suppress(BlockingIOError):
            os.eventfd_read(self._orders.changed)
