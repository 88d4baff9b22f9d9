"""One seeded run of the whole service: a storm of commands and faults, then a calm in which all ends."""

import logging
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

from support.faults.agent import Agent
from support.faults.books import require
from support.faults.checker import Checker
from support.faults.cloud import Cloud
from support.faults.database import FAILPOINTS, Crash, Database, Outage
from support.faults.dice import Dice
from support.faults.server import NO_REPLY, Server, to_thread
from support.faults.users import PROVIDERS, Users
from support.random_cluster import NODES, whole
from tenure.domain.errors import Unavailable
from tenure.domain.events import STARTUP
from tenure.domain.node import NodeSettings
from tenure.domain.times import SECOND
from tenure.domain.token import Role
from tenure.service.commands.tokens import issue_token
from tenure.service.errors import LogError
from tenure.service.startup import take_over
from tenure.service.writer import Request

STEPS = 80

# The storm goes on until it has had this much traffic, and fails if that takes too long.
_LEAST_TRAFFIC = {"acknowledgement": 30, "job.started.v1": 4}
_MOST_STEPS = 20 * STEPS
_CALM_TICKS = 400
_TAKE_OVER = Request(lambda live: take_over(live, Path(), "secret of the admin", "http://leader"), STARTUP)
_TRIES_TO_START = 10
_COMMITS_AT_ONE_TIME = 300


class World(logging.Handler):
    """It hears the product's log, since the writer survives exceptions that a run must not."""

    def __init__(self, seed):
        super().__init__(logging.ERROR)
        self.dice = Dice(seed)
        self.database = Database(self.dice)
        self.checker = Checker(self.database)
        self.clouds = {name: Cloud(self, name, knows_repeats=name == "west") for name in PROVIDERS}
        self.users = Users(self)
        self._agents, self._errors = [], []
        self._leader = self._deposed = None

    def run(self, steps=STEPS):
        with (
            patch("asyncio.to_thread", to_thread),
            patch("secrets.token_bytes", self.dice.randbytes),
            patch.multiple(logging.getLogger("tenure"), handlers=[self], propagate=False),
        ):
            try:
                self._set_up()
                self._storm(steps)
                self._calm()
            finally:
                for server in filter(None, (self._leader, self._deposed)):
                    for work in server.rounds.values():
                        work.close()
        return self

    def digest(self):
        """Of every stored byte, and of every fault with its time."""
        story = [entry[:2] for entry in self.dice.story]
        return sha256(repr((self.database.rows, story)).encode()).hexdigest()[:16]

    def emit(self, record):
        error = record.exc_info[1] if record.exc_info else AssertionError(record.getMessage())
        if not isinstance(error, Outage | Unavailable):
            self._errors.append(error)

    def send(self, request, hear, *reply):
        def perhaps_hear(result):
            hear(NO_REPLY if self.dice.befalls("lost reply", 0.07) else result)

        is_misdirected = self._deposed and self.dice.befalls("request to a deposed leader", 0.25)
        (self._deposed if is_misdirected else self._leader).send(request, perhaps_hear, *reply)

    def _set_up(self):
        self._start_server()
        self.users.set_up()
        self._add_agents(NODES[: self.dice.randint(1, 3)])
        self._tick(1)
        self._come_to_rest()

    def _add_agents(self, nodes):
        for name in nodes:
            if name in NODES and all(agent.name != name for agent in self._agents):
                self.users.do(
                    issue_token, name, Role.NODE, f"secret of {name}", node=self.dice.pick(name, None)
                )
                self._agents.append(Agent(self, name, f"secret of {name}", NodeSettings(whole(cpu=4))))

    def _storm(self, steps):
        dice = self.dice
        dice.is_stormy = True
        weights = {
            self.users.step: 44,
            lambda: self._tick(dice.pick(1, 5, 10, 15)): 24,
            self.users.retry: 5,
            self._let_reader_follow: 7,
            self._set_failpoint: 5,
            self._fail_over: 1.5,
            self._wake_deposed: 4,
            self._lose_tables: 0.7,
            self._jump_clock: 1.5,
            self._disturb_agent: 5,
            lambda: self.clouds[dice.pick(*PROVIDERS)].take_back(): 2,
            lambda: self.clouds[dice.pick(*PROVIDERS)].add_stray(): 0.3,
        }
        # Each run leans on some faults and does without others.
        leanings = [weight * (dice.pick(0, 1, 1, 2) if weight < 10 else 1) for weight in weights.values()]
        for step, action in enumerate(dice.choices(list(weights), leanings, k=steps + _MOST_STEPS)):
            if step >= steps and all(dice.seen[what] >= least for what, least in _LEAST_TRAFFIC.items()):
                return
            action()
            for _ in range(dice.pick(0, 0, 1, 3)):
                self._work(self._leader)
        require(False, "the run had too little traffic")

    def _calm(self):
        dice = self.dice
        dice.note("calm")
        dice.is_stormy, self.database.failpoint = False, None
        dice.skew += self._leader.writer.now() - dice.clock()
        self._bury_deposed()
        for _ in range(_CALM_TICKS):
            self.users.retry()
            self._come_to_rest()
            self.users.clear_the_way()
            self._add_agents(self.checker.books.nodes)
            is_clear = not (self._leader.queue or self.users.unanswered)
            machines = [one.machine.name for cloud in self.clouds.values() for one in cloud.existing()]
            rented = [*machines, *self.checker.books.instances]
            if is_clear and not (rented or self.checker.feasible_jobs(dice.clock())):
                return
            self._tick(15)
        moment = self._leader.writer.moment()
        jobs = {
            job.job_id: job.state.value if job.held else moment.explainer.main_reason(job).message
            for job in map(moment.job, self.checker.feasible_jobs(moment.now))
        }
        require(
            False, f"long after the last fault, {rented} are rented and these jobs are unfinished: {jobs}"
        )

    def _tick(self, seconds):
        self._come_to_rest()
        self.dice.elapsed += seconds * SECOND
        for agent in self._all_agents():
            agent.act()
        self._leader.begin_rounds()

    def _come_to_rest(self):
        for _ in range(_COMMITS_AT_ONE_TIME):
            if not (self._leader.rounds or self._leader.has_work):
                return
            self._work(self._leader)
        require(False, "the writer never comes to rest")

    def _work(self, server):
        try:
            if server.has_work:
                server.commit()
            server.step_rounds()
        except Crash:
            self.checker.follow()
            if server is self._deposed:
                self._bury_deposed()
            else:
                server.die()
                self.dice.elapsed = self.dice.after(0, 2, 2, 90)
                self._start_server()
        self._raise_errors()

    def _raise_errors(self):
        if self._errors:
            raise self._errors[0]

    def _start_server(self):
        for _ in range(_TRIES_TO_START):
            self._leader = server = Server(self.database, self.checker, self.clouds)
            self.database.holder = server.store
            if self._deposed and self.dice.befalls("race for the log", 0.3):
                server.store.after_recovery = self._wake_deposed
            has_taken_over = False
            with suppress(Crash, LogError):
                server.writer.recover()
                (result,) = server.writer.process([_TAKE_OVER]).results
                has_taken_over = not isinstance(result, Exception)
            server.store.after_recovery = lambda: None
            self.checker.follow()
            self._raise_errors()
            if has_taken_over:
                return
        require(False, "no server can take over the log")

    def _fail_over(self):
        self.dice.note("failover")
        self._bury_deposed()
        self._deposed = self._leader
        if self._deposed.rounds:
            self.checker.excuse_launches()
        self._start_server()
        # It may have won the race for the log, and recorded one more launch.
        if self._deposed and self._deposed.rounds:
            self.checker.excuse_launches()

    def _wake_deposed(self):
        if self._deposed:
            self._work(self._deposed)
        if self._deposed:
            self._deposed.begin_rounds()

    def _bury_deposed(self):
        if self._deposed:
            self._deposed.die()
            self._deposed = None

    def _set_failpoint(self):
        self.database.failpoint = self.dice.pick(*FAILPOINTS)

    def _let_reader_follow(self):
        stored = self.database.let_reader_follow(self.dice.pick(5, 40, 1000))
        self._leader.writer.state.forget(stored)

    def _lose_tables(self):
        self.dice.note("lost tables")
        self.database.tables = None

    def _jump_clock(self):
        seconds = self.dice.pick(-300, -40, -2, 30, 100, 3600)
        self.dice.note("clock jumps forward" if seconds > 0 else "clock jumps back", seconds)
        self.dice.skew += seconds * SECOND
        if seconds > 0:
            self.checker.excuse_launches()

    def _disturb_agent(self):
        agent, mishap = (
            self.dice.choice(self._all_agents()),
            self.dice.pick("fall_silent", "restart", "replace"),
        )
        self.dice.note(f"agent: {mishap}", agent.name)
        getattr(agent, mishap)()

    def _all_agents(self):
        return self._agents + [agent for cloud in self.clouds.values() for agent in cloud.agents()]
