"""A cloud that runs out of room, throttles, loses replies, lists machines late and takes them back."""

from dataclasses import dataclass

from support.faults.agent import Agent
from support.faults.books import require
from tenure.domain.node import NodeSettings
from tenure.domain.times import SECOND
from tenure.service.cloud.driver import CloudError, Fault, Machine, Phase

_QUOTA = 2
_LISTED_WHEN_GONE = 30 * SECOND


@dataclass
class _Rented:
    machine: Machine
    client_token: str = ""
    visible_at: int = 0
    boots_at: int = 0
    gone_at: float = float("inf")
    agent: Agent | None = None


class Cloud:
    """A driver. One that `knows_repeats` honours client tokens and lists ended machines, as EC2 does."""

    visibility_seconds = 20

    def __init__(self, world, name, *, knows_repeats):
        self._world, self._dice = world, world.dice
        self._name, self._knows_repeats = name, knows_repeats
        self._rented = {}

    def existing(self):
        return [one for one in self._rented.values() if self._dice.elapsed < one.gone_at]

    def agents(self):
        running = (one for one in self.existing() if one.machine.phase is Phase.ALIVE and one.agent)
        return [one.agent for one in running if one.boots_at <= self._dice.elapsed]

    def launch(self, launch):
        dice = self._dice
        self._world.checker.check_launch(launch.name)
        self._fail_at_random()
        same = [one for one in self._rented.values() if one.client_token == launch.client_token]
        if same and self._knows_repeats:
            return same[0].machine.external_id
        for fault in (Fault.AT_CAPACITY, Fault.REFUSED):
            if dice.befalls(f"cloud {fault}", 0.07):
                raise CloudError(fault, "No.")
        if len(self.existing()) >= _QUOTA and dice.befalls("cloud at_quota", 1):
            raise CloudError(Fault.AT_QUOTA, "Too many.")
        if any(one.machine.name == launch.name for one in self.existing()):
            require(self._world.checker.may_launch_again(launch.name), f"{launch.name} was launched twice")
            dice.note("excused second machine")
        one = self._add(launch.name)
        one.client_token, one.boots_at = launch.client_token, dice.after(0, 5, 20)
        if dice.befalls("late visibility", 0.6):
            one.visible_at = dice.after(8, self.visibility_seconds)
        if dice.befalls("failed build", 0.07):
            one.machine = one.machine._replace(phase=Phase.FAILED, fault=Fault.AT_CAPACITY)
        elif not dice.befalls("machine with no agent", 0.07):
            secret = launch.agent_environment["TENURE_TOKEN"]
            one.agent = Agent(self._world, launch.name, secret, NodeSettings({"cpu": 4000}))
        self._lose_reply(0.35)
        return one.machine.external_id

    def machines(self):
        self._fail_at_random()
        now, lingers = self._dice.elapsed, _LISTED_WHEN_GONE * self._knows_repeats
        return [
            one.machine if now < one.gone_at else one.machine._replace(phase=Phase.GONE)
            for one in self._rented.values()
            if one.visible_at <= now < one.gone_at + lingers
        ]

    def terminate(self, external_id):
        self._world.checker.check_termination(external_id)
        self._fail_at_random()
        self._end(self._rented[external_id])
        self._lose_reply(0.1)

    def take_back(self):
        if existing := self.existing():
            self._dice.note("spot loss")
            self._end(self._dice.choice(existing), was_reclaimed=True)

    def add_stray(self):
        self._add(f"{self._name}@999")

    def _add(self, name):
        machine = Machine(f"{self._name}-{len(self._rented)}", name, Phase.ALIVE)
        self._dice.note("machine", machine[:2])
        return self._rented.setdefault(machine.external_id, _Rented(machine))

    def _end(self, one, **changes):
        one.machine = one.machine._replace(phase=Phase.ENDING, **changes)
        one.gone_at = min(one.gone_at, self._dice.after(0, 10))

    def _fail_at_random(self):
        for fault in (Fault.THROTTLED, Fault.UNKNOWN):
            if self._dice.befalls(f"cloud {fault}", 0.04):
                raise CloudError(fault, "Try later.")

    def _lose_reply(self, probability):
        if self._dice.befalls("lost reply of a cloud", probability):
            raise CloudError(Fault.UNKNOWN, "Timed out.")
