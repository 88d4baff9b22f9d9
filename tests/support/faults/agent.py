"""An agent that keeps to the protocol, but may be late, silent, restarted or replaced."""

from functools import partial

from tenure.api.views.agents import work_view
from tenure.domain.errors import Refusal, Unauthenticated, Unavailable
from tenure.domain.events import Actor, Cause, Origin
from tenure.domain.job_events import Exit
from tenure.domain.token import digest_of
from tenure.service.commands import agents
from tenure.service.writer import Request

_STOPPED = Exit(143, stopped="ordered")


class Agent:
    """`records` has each member's exit, or None while it runs. It has one call in flight at most."""

    def __init__(self, world, name, secret, settings):
        self._world, self._dice = world, world.dice
        self.name, self._digest, self._settings = name, digest_of(secret), settings
        self._origin = Origin(Actor("user", name), Cause("request"))
        self._silent_until, self._late, self._is_calling = 0, None, False
        self.replace()

    def fall_silent(self):
        self._silent_until = self._dice.after(20, 70, 150)

    def restart(self):
        self._has_joined = False

    def replace(self):
        """A new agent, with no record of what the last one ran."""
        self._id, self._has_joined = f"agent-{self._dice.getrandbits(32)}", False
        self._records, self._ends_at = {}, {}

    def act(self):
        dice = self._dice
        for member, exit in self._records.items():
            if exit is None and (self._ends_at[member][0] <= dice.elapsed or not dice.is_stormy):
                self._records[member] = self._ends_at[member][1]
        if self._late:
            late, self._late = self._late, None
            late()
        elif not self._is_calling and (dice.elapsed >= self._silent_until or not dice.is_stormy):
            self._is_calling = True
            self._perhaps_late("late report", self._report() if self._has_joined else self._join())

    def _perhaps_late(self, fault, action):
        if self._dice.befalls(fault, 0.08):
            self._late = action
        else:
            action()

    def _join(self):
        agent_id = self._id

        def join(transaction):
            agents.join(transaction, self._token_id(transaction), self.name, agent_id, self._settings)

        return self._call(join, lambda *_: None, {})

    def _report(self):
        agent_id, members = self._id, dict(self._records)

        def node(moment):
            return agents.node_of_agent(moment.state, self._token_id(moment), self.name, agent_id)

        return self._call(
            lambda transaction: agents.take_report(transaction, node(transaction), members),
            lambda moment, _: work_view(moment, node(moment)).orders,
            members,
        )

    def _call(self, command, reply, reported):
        obey = partial(self._obey, self._id, reported)

        def hear(answer):
            self._perhaps_late("late orders", partial(obey, answer))

        return partial(self._world.send, Request(command, self._origin), hear, reply)

    def _token_id(self, moment):
        if (token := moment.state.token_by_digest.get(self._digest)) is None:
            raise Unauthenticated("token_unknown", "There is no such token.")
        token.check_valid(moment.now)
        return token.token_id

    def _obey(self, agent_id, reported, answer):
        self._is_calling = False
        if agent_id != self._id or isinstance(answer, Unavailable):
            return
        self._has_joined = not isinstance(answer, Refusal)
        if not isinstance(answer, list):
            return
        orders = {(order.job, order.attempt, order.rank): order for order in answer}
        for member in list(self._records):
            if reported.get(member):
                del self._records[member]
            elif member not in orders:
                self._records[member] = self._records[member] or _STOPPED
        for member, order in orders.items():
            if order.is_stopping and member in self._records:
                self._ends_at[member] = min(self._ends_at[member][0], self._dice.after(0, 10)), _STOPPED
            elif member not in self._records:
                if not order.is_stopping:
                    self._world.checker.check_process(member, self.name)
                self._records[member] = _STOPPED if order.is_stopping else None
                self._ends_at[member] = self._dice.after(1, 20, 60, 300), Exit(self._dice.pick(0, 0, 0, 1))
