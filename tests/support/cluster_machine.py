"""A Hypothesis state machine over the real server.

To cover a new feature, add a rule that calls it, or an entry to JOB_FIELDS. The invariants take in each new
kind of object and each new aggregate by themselves.
"""

from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from support.cluster import DAY, Cluster, at
from tenure.api.kinds import KINDS
from tenure.api.views.shares import share_by_name
from tenure.domain.queue import Order
from tenure.projections import snapshot
from tenure.projections.audit import START
from tenure.projections.invariants import violations
from tenure.projections.state import State
from tenure.service.moment import Moment
from tenure.service.reader import Reader
from tenure.service.recovery import load_snapshot, replay


def one_of(*values):
    return st.sampled_from(values)


def some_of(**fields):
    return st.fixed_dictionaries({}, optional=fields)


PROJECTS = one_of("vision", "speech")
NODES = one_of("node-1", "node-2", "node-3")
MODELS = one_of("A100", "V100")
QUOTAS = one_of(
    {},
    {"cpu": 2},
    {"cpu": 4, "gpu": 1, "instances": 3},
    {"cpu": "unlimited", "gpu": 2},
    {"gpu:A100": 1.5},
    {"gpu:A100": 1, "gpu:V100": "unlimited"},
)
REQUESTS = one_of({"cpu": 1}, {"cpu": 2.5}, {"gpu": 0.4}, {"cpu": 1, "gpu": 1}, {"gpu:V100": 1}, {"gpu": 2})
SECONDS = one_of(10, 60, 600)
QUEUES = one_of("default", "batch")
RESERVATIONS = one_of("course", "upkeep")
OF_ONE_MODEL = st.builds(lambda model: [{"attribute": "gpu.model", "operator": "=", "value": model}], MODELS)
JOB_FIELDS = {
    "count": one_of(1, 2, 3),
    "tier": one_of("auto", "private", "shared"),
    "time_limit": SECONDS,
    "grace": SECONDS,
    "ttl": SECONDS,
    "requeue": st.booleans(),
    "preemptible": st.booleans(),
    "if_busy": one_of("queue", "queue", "refuse"),
    "queue": QUEUES,
    "priority": one_of(10, 30, 50),
    "min_run": one_of(0, 60),
}
QUEUE_FIELDS = {
    "priority": one_of(-1, 0, 1),
    "order": st.sampled_from([order.value for order in Order]),
    "urgent": st.booleans(),
    "state": one_of("running", "running", "paused", "closed"),
    "constraints": OF_ONE_MODEL,
    "default_time_limit": SECONDS,
    "max_running_per_user": one_of(1, 3),
}


class ClusterMachine(RuleBasedStateMachine):
    """Counts in `seen` what it gets to, so that a test can fail if its runs did too little."""

    def __init__(self, seen):
        super().__init__()
        self.seen = seen
        self.resources = ExitStack()
        folder = Path(self.resources.enter_context(TemporaryDirectory()))
        self.cluster = self.resources.enter_context(Cluster(folder, snapshot_every=7))
        self.reader = self.resources.enter_context(closing(Reader(self.cluster.storage)))
        self.jobs, self.arrays = [], []
        # Positions in the log.
        self.checked = self.restarted = 0

    def teardown(self):
        with self.resources:
            self.seen.update(event["type"] for event in self.cluster.events())
            self.cluster.verify(decisions=True)

    def attempt(self, method, path, body=None, **options):
        """A request may be refused, but must then change nothing. Returns the reply if it succeeds."""
        before = self.cluster.position()
        reply = self.cluster.send(method, path, body, **options)
        if reply.status < 300:
            return reply.json
        assert reply.status in (403, 404, 409, 422), reply.json
        assert self.cluster.position() == before
        return None

    @initialize(quota=QUOTAS, requests=st.lists(REQUESTS, min_size=2, max_size=3))
    def begin(self, quota, requests):
        self.cluster.node("node-1", cpu=8, gpu=2, attributes={"gpu.model": "A100"})
        self.cluster.node("node-2", cpu=4, gpu=2, attributes={"gpu.model": "V100"})
        self.cluster.project("vision", private=quota)
        self.cluster.project("speech")
        self.cluster.put("/v1/queues/batch", {"priority": -1})
        self.book("course", {"nodes": ["node-2"]}, 600, 600, {"projects": ["vision"]})
        # Hypothesis leaves some rules out of each run, and every run should have work to disturb.
        for project in ("vision", "speech"):
            self.submit(project, requests, {"time_limit": 60, "grace": 60, "requeue": True}, None)

    @rule(
        project=PROJECTS,
        requests=st.lists(REQUESTS, min_size=1, max_size=3),
        fields=some_of(**JOB_FIELDS),
        key=one_of(None, None, "first", "second"),
    )
    def submit(self, project, requests, fields, key):
        for request in requests:
            if job := self.attempt(
                "POST", "/v1/jobs", {"project": project, "resources": request, **fields}, key=key
            ):
                self.jobs.append(job["id"])

    @rule(request=REQUESTS, fields=some_of(**JOB_FIELDS), name=one_of("course", "course", "upkeep"))
    def submit_to_reservation(self, request, fields, name):
        self.submit("vision", [request, request], {**fields, "reservation": name}, None)

    @rule(project=PROJECTS, request=REQUESTS, fields=some_of(**JOB_FIELDS))
    def fill_with_preemptible_work(self, project, request, fields):
        self.submit(project, [request] * 3, {**fields, "preemptible": True, "priority": 10}, None)

    @precondition(lambda self: self.jobs)
    @rule(
        request=REQUESTS,
        fields=some_of(**JOB_FIELDS),
        index=st.integers(1, 5),
        on=one_of("success", "failure", "any"),
        of_array=st.booleans(),
    )
    def submit_dependent(self, request, fields, index, on, of_array):
        kind, ids = ("array", self.arrays) if of_array and self.arrays else ("job", self.jobs)
        after = [{kind: ids[-index % len(ids)], "on": on}]
        self.submit("speech", [request], {**fields, "after": after}, None)

    @rule(project=PROJECTS, request=REQUESTS, fields=some_of(**JOB_FIELDS), cap=one_of(None, 1, 2))
    def submit_array(self, project, request, fields, cap):
        job = {"project": project, "resources": request, **fields}
        if array := self.attempt("POST", "/v1/arrays", {"job": job, "indexes": "1-3", "max_running": cap}):
            self.arrays.append(array["id"])
            self.jobs += range(array["id"], array["id"] + array["size"])

    @precondition(lambda self: self.arrays)
    @rule(index=st.integers(0, 5), verb=one_of("release", "cancel", "hold", "resume"))
    def steer_array(self, index, verb):
        self.attempt("POST", f"/v1/arrays/{self.arrays[index % len(self.arrays)]}/{verb}")

    @precondition(lambda self: self.jobs)
    @rule(
        index=st.integers(0, 20),
        change=some_of(priority=one_of(10, 50), time_limit=SECONDS | st.none(), resources=REQUESTS),
    )
    def change_job(self, index, change):
        self.attempt("PATCH", f"/v1/jobs/{self.jobs[index % len(self.jobs)]}", change)

    @rule()
    def ask_why(self):
        for job in self.cluster.items("/v1/jobs?state=pending,held")[-3:]:
            assert self.cluster.get(f"/v1/jobs/{job['id']}/why")["reasons"]

    @rule(name=QUEUES, settings=st.none() | some_of(**QUEUE_FIELDS))
    def configure_queue(self, name, settings):
        self.attempt("DELETE" if settings is None else "PUT", f"/v1/queues/{name}", settings)

    @rule(
        settings=some_of(
            enabled=one_of(True, True, False),
            backfill=one_of("none", "easy", "conservative"),
            half_life=one_of(1, 600),
            reservation_margin=one_of(0, 10),
        )
    )
    def configure_scheduler(self, settings):
        self.cluster.put("/v1/scheduler", settings)

    @rule(
        name=RESERVATIONS,
        nodes=st.fixed_dictionaries({"nodes": st.lists(NODES, min_size=1, max_size=2)})
        | st.fixed_dictionaries({"count": one_of(1, 2)}),
        ahead=one_of(0, 60, 600),
        duration=SECONDS,
        fields=some_of(
            projects=one_of(["vision"], ["vision", "speech"]),
            repeat=one_of({"every": 600}, {"every": 900}, {"every": "day", "zone": "Europe/Paris"}),
            force=st.booleans(),
        ),
    )
    def book(self, name, nodes, ahead, duration, fields):
        body = {**nodes, "start": at(self.cluster.now + ahead), "duration": duration, **fields}
        self.attempt("PUT", f"/v1/reservations/{name}", body)

    @rule(name=RESERVATIONS, verb=one_of("defer", "release", None))
    def steer_reservation(self, name, verb):
        path = f"/v1/reservations/{name}"
        self.attempt(*(("POST", f"{path}/{verb}") if verb else ("DELETE", path)))

    @rule(project=PROJECTS, request=REQUESTS, node=NODES, name=one_of("vm-1", "vm-2", "vm-3"))
    def adopt(self, project, request, node, name):
        body = {"project": project, "resources": request, "nodes": [node], "external_id": name}
        if job := self.attempt("POST", "/v1/adoptions", body):
            self.jobs.append(job["id"])

    @precondition(lambda self: self.jobs)
    @rule(index=st.integers(0, 20), verb=one_of("release", "cancel", "renew", "hold", "resume"))
    def steer_job(self, index, verb):
        self.attempt("POST", f"/v1/jobs/{self.jobs[index % len(self.jobs)]}/{verb}")

    @rule(
        name=PROJECTS,
        settings=st.none()
        | some_of(private=QUOTAS, shared_limit=QUOTAS, max_lifetime=SECONDS, lend=st.booleans()),
    )
    def configure_project(self, name, settings):
        self.attempt("DELETE" if settings is None else "PUT", f"/v1/projects/{name}", settings)

    @rule(name=NODES, cpu=one_of(2, 8), gpu=one_of(0, 1, 4), model=MODELS)
    def configure_node(self, name, cpu, gpu, model):
        self.cluster.node(name, cpu=cpu, gpu=gpu, attributes={"gpu.model": model})

    @rule(name=NODES, verb=one_of("drain", "undrain", "up"))
    def steer_node(self, name, verb):
        self.attempt("POST", f"/v1/nodes/{name}/{verb}")

    @rule(name=NODES, is_for_good=st.booleans())
    def lose_node(self, name, is_for_good):
        if is_for_good:
            self.attempt("DELETE", f"/v1/nodes/{name}?force=true")
        else:
            self.attempt("POST", f"/v1/nodes/{name}/down")

    @rule(enabled=st.booleans(), ratio=one_of(1, 1.5))
    def configure_pool(self, enabled, ratio):
        self.cluster.patch("/v1/pool", {"enabled": enabled, "overcommit": {"cpu": ratio}})

    @rule(seconds=SECONDS)
    def pass_time(self, seconds):
        self.cluster.advance(seconds)

    @precondition(lambda self: self.checked > self.restarted + 10)
    @rule(down_for=one_of(0, 60, DAY))
    def restart(self, down_for):
        self.cluster.restart(down_for=down_for)
        self.restarted = self.cluster.position()

    @invariant()
    def check_each_new_state(self):
        self.cluster.advance(0)
        if (position := self.cluster.inspect(lambda state: state.position)) > self.checked:
            self.checked = position
            self.live_state_equals_a_replay_and_a_snapshot_with_its_tail()
            self.use_is_the_sum_of_allocations()

    def live_state_equals_a_replay_and_a_snapshot_with_its_tail(self):
        self.cluster.catch_up()
        log, audit = self.reader.log, self.reader.audit
        replayed = State()
        replay(log, replayed, START, log.head())
        restored, mark = load_snapshot(log, audit, log.head())
        replay(log, restored, mark, log.head())
        self.seen["snapshot"] += any(mark.position < log.head() for mark, _ in audit.snapshots(log.head()))
        live = self.cluster.inspect(self.describe)
        assert not list(violations(replayed))
        assert self.describe(replayed) == live
        assert self.describe(restored) == live

    def describe(self, state):
        """The aggregates, and all that is derived from them for users and for the scheduler."""
        moment = Moment(state, state.time, self.reader.audit)
        views = {(kind.name, name): kind.show(moment, name) for kind in KINDS for name in kind.objects(state)}
        table = state.table
        free = {
            (node, name): amount
            for node, column in table.column.items()
            for name, amount in zip(
                [*table.row, *range(len(table.free))], table.free[:, column], strict=False
            )
            if amount
        }
        views["shares"] = [share_by_name(name, moment, None) for name in sorted(state.projects)]
        return snapshot.dump(state), views, free, list(state.index.deadlines)

    def use_is_the_sum_of_allocations(self):
        of_projects, of_nodes, of_devices = defaultdict(Counter), defaultdict(Counter), Counter()
        for job in self.cluster.items("/v1/jobs?state=running,stopping"):
            assert len(job["allocations"]) == job["count"]
            for allocation in job["allocations"]:
                of_projects[job["project"], job["tier"]] += _thousandths(allocation["resources"])
                of_nodes[allocation["node"]] += _thousandths(allocation["resources"])
                for gpu in allocation["gpus"]:
                    of_devices[allocation["node"], gpu["index"]] += round(gpu["amount"] * 1000)
        for project in self.cluster.items("/v1/projects"):
            for tier in ("private", "shared"):
                assert _thousandths(project["used"][tier]) == of_projects[project["name"], tier]
        for node in self.cluster.items("/v1/nodes"):
            assert _thousandths(node["used"]) == of_nodes.pop(node["name"], Counter())
        assert not of_nodes, "work is held on a node that is gone"
        assert max(of_devices.values(), default=0) <= 1000


def _thousandths(amounts):
    return Counter({name: round(amounts[name] * 1000) for name in ("cpu", "gpu") if name in amounts})
