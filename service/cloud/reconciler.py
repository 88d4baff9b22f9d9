"""Makes one provider's cloud match the log: intent is recorded first, done second, and confirmed third."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from functools import partial
from typing import TypeVar

from ...domain.events import SYSTEM, Cause, Origin
from ...domain.instance import JOINED, Instance, InstanceLaunching, InstanceState
from ...domain.provider import Fault
from ...domain.times import MINUTE, SECOND
from ...domain.token import Role
from .. import instances
from ..commands.tokens import issue_token, new_secret
from ..moment import Moment
from ..runtime import Runtime
from ..side_store import SideStore
from ..transaction import Transaction
from ..writer import Request
from .driver import CloudError, Driver
from .launches import launch_from, launch_record
from .listings import Listings, one_line

Result = TypeVar("Result")

_logger = logging.getLogger(__name__)

_CLOUD = Origin(SYSTEM, Cause("cloud"))
_LIST_EVERY = MINUTE
_LIST_IN_TRANSITION = 5 * SECOND
_TERMINATE_AGAIN = 10 * SECOND
_FIRST_PAUSE, _LONGEST_PAUSE = SECOND, MINUTE
_LAUNCHES_IN_A_ROUND = 20


class Reconciler:
    """What it remembers only saves calls. A launch with no answer is looked for before it is repeated."""

    def __init__(
        self, name: str, driver: Driver, runtime: Runtime, side: SideStore, server_urls: Callable[[], str]
    ) -> None:
        self._name, self._driver, self._urls = name, driver, server_urls
        self._runtime, self._side = runtime, side
        self._visibility = int(driver.visibility_seconds * SECOND)
        self._listings = Listings(name, self._visibility)
        self._listed_at: int | None = None
        self._paused_until = self._pause = 0
        # Instances whose last call is known to have made no machine.
        self._not_made: set[int] = set()
        self._terminated_at: dict[str, int] = {}

    async def run_round(self) -> bool:
        """Returns whether there is more to do at once."""
        if self._now() < self._paused_until:
            return False
        try:
            live = await self._instances()
            self._not_made &= {instance.instance_id for instance in live}
            for instance in live:
                if instance.state is InstanceState.TERMINATING and instance.external_id:
                    await self._terminate(instance.external_id)
            if self._is_listing_due(live):
                await self._reconcile()
            due = [instance for instance in await self._instances() if self._is_to_launch(instance)]
            for instance in due[:_LAUNCHES_IN_A_ROUND]:
                await self._launch(instance.instance_id)
        except CloudError as error:
            self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._paused_until = self._now() + self._pause
            _logger.warning(
                "Provider %s is left alone for %d s: %s", self._name, self._pause // SECOND, error
            )
            return False
        self._pause = 0
        return len(due) > _LAUNCHES_IN_A_ROUND

    def _is_to_launch(self, instance: Instance) -> bool:
        is_new = instance.launch is None or instance.instance_id in self._not_made
        return instance.state is InstanceState.REQUESTED and is_new

    def _is_listing_due(self, live: list[Instance]) -> bool:
        is_settled = all(instance.state in JOINED and instance.external_id for instance in live)
        every = _LIST_EVERY if is_settled else min(_LIST_IN_TRANSITION, self._visibility)
        return self._listed_at is None or self._now() - self._listed_at >= every

    async def _launch(self, instance_id: int) -> None:
        if (instance := await self._record_intent(instance_id)) is None or instance.launch is None:
            return
        self._not_made.discard(instance_id)
        record = await self._side.environment(instance.launch.launch_key)
        try:
            if record is None:
                raise CloudError(Fault.REFUSED, "What it was to be launched with is no longer stored.")
            external_id = await asyncio.to_thread(self._driver.launch, launch_from(instance, record))
        except CloudError as error:
            if error.fault is Fault.THROTTLED:
                self._not_made.add(instance_id)
            if error.fault in (Fault.THROTTLED, Fault.UNKNOWN):
                raise
            await self._change(instance_id, partial(_refused, fault=error.fault, message=error.message))
        else:
            await self._change(instance_id, partial(instances.confirm_machine, external_id=external_id))

    async def _record_intent(self, instance_id: int) -> Instance | None:
        """The first time, it also stores what the call will hold, so that a repeat is the very same call."""
        secret = new_secret()

        def first_record(moment: Moment) -> dict[str, str] | None:
            instance = moment.state.instances.get(instance_id)
            if instance is None or instance.launch:
                return None
            return launch_record(instance, moment.state.providers[self._name].settings, self._urls(), secret)

        record = await self._runtime.read(first_record)
        storing = nullcontext() if record is None else self._side.environment_for_submission(record)
        async with storing as key:

            def begin(transaction: Transaction, instance: Instance) -> Instance | None:
                if instance.state is not InstanceState.REQUESTED:
                    return None
                if instance.launch is None and key:
                    token_id = issue_token(transaction, instance.name, Role.NODE, secret, node=instance.name)
                    transaction.emit(InstanceLaunching(instance_id, token_id, key))
                else:
                    transaction.emit(instance.launch)
                return copy(instance)

            return await self._change(instance_id, begin)

    async def _terminate(self, external_id: str) -> None:
        if self._now() < self._terminated_at.get(external_id, -_TERMINATE_AGAIN) + _TERMINATE_AGAIN:
            return
        try:
            await asyncio.to_thread(self._driver.terminate, external_id)
            self._listings.note_terminated(external_id)
        except CloudError as error:
            if error.fault is Fault.THROTTLED:
                raise
            # One machine that will not go must not keep the others from being launched or ended.
            _logger.warning("Machine %s of %s cannot be terminated yet: %s", external_id, self._name, error)
        self._terminated_at[external_id] = self._now()

    async def _reconcile(self) -> None:
        began = self._now()
        try:
            machines = await asyncio.to_thread(self._driver.machines)
        except CloudError as error:
            if error.fault is Fault.REFUSED:
                await self._execute(partial(_call_off_launches, provider=self._name, message=error.message))
            raise
        self._listed_at = began
        unwanted, not_made = await self._execute(partial(self._listings.compare, machines, began))
        self._not_made |= not_made
        self._terminated_at = {
            known: time for known, time in self._terminated_at.items() if time > began - _TERMINATE_AGAIN
        }
        for external_id in unwanted:
            await self._terminate(external_id)

    async def _instances(self) -> list[Instance]:
        """Copies, since the writer changes its own in another thread."""
        return await self._runtime.read(
            lambda now: [*map(copy, now.state.instances_of.get(self._name, {}).values())]
        )

    async def _change(
        self, instance_id: int, change: Callable[[Transaction, Instance], Result]
    ) -> Result | None:
        def command(transaction: Transaction) -> Result | None:
            instance = transaction.state.instances.get(instance_id)
            return None if instance is None else change(transaction, instance)

        return await self._execute(command)

    async def _execute(self, command: Callable[[Transaction], Result]) -> Result:
        return await self._runtime.execute(Request(command, _CLOUD), lambda _, result: result)

    def _now(self) -> int:
        return self._runtime.writer.now()


def _refused(transaction: Transaction, instance: Instance, fault: Fault, message: str) -> None:
    instances.fail_instance(transaction, instance, fault, one_line(message))
    # After an earlier call with no answer, only a listing can say that there is no machine.
    if instance.launched_at == instance.last_call_at:
        instances.confirm_gone(transaction, instance)


def _call_off_launches(transaction: Transaction, provider: str, message: str) -> None:
    """Nothing is launched that could not be listed. Jobs should hear why, and go to another provider."""
    for instance in list(transaction.state.instances_of.get(provider, {}).values()):
        if instance.state is InstanceState.REQUESTED and instance.launch is None:
            instances.fail_instance(transaction, instance, Fault.REFUSED, one_line(message))
