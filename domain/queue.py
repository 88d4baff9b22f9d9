"""A queue: who may join it, what they may ask for, and the order in which they are served."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .amounts import Amounts, describe_amount, to_number
from .constraints import Constraint
from .errors import Conflict, Forbidden, Invalid, bad_value
from .events import Event
from .job_spec import DEFAULT_QUEUE, JobSpec
from .text import plural
from .times import Duration, format_duration


class Order(StrEnum):
    FAIR_SHARE = "fair-share"
    FIFO = "fifo"
    LARGEST_FIRST = "largest-first"
    SMALLEST_FIRST = "smallest-first"
    LONGEST_FIRST = "longest-first"
    SHORTEST_FIRST = "shortest-first"
    WFP = "wfp"


class QueueState(StrEnum):
    """A paused queue takes jobs and starts none. A closed one takes none, and starts those that it has."""

    RUNNING = "running"
    PAUSED = "paused"
    CLOSED = "closed"


class QueueSettings(Struct, frozen=True):
    """`projects` is None where all may join. The two sizes bound a job's total over its allocations."""

    priority: int = 0
    order: Order = Order.FAIR_SHARE
    urgent: bool = False
    state: QueueState = QueueState.RUNNING
    constraints: tuple[Constraint, ...] = ()
    projects: tuple[str, ...] | None = None
    default_time_limit: Duration | None = None
    max_time_limit: Duration | None = None
    default_resources: Amounts = {}
    default_resources_per_gpu: Amounts = {}
    min_size: Amounts = {}
    max_size: Amounts = {}
    max_running_per_user: int | None = None
    min_run: Duration = 0
    cloud: bool = False


class QueueConfigured(Event, frozen=True):
    """`before` is None when the queue is created, and `after` when it is removed."""

    TOPIC = "queue.configured.v1"
    queue: str
    before: QueueSettings | None
    after: QueueSettings | None

    @property
    def stream(self) -> str:
        return f"queue:{self.queue}"


@dataclass(eq=False)
class Queue(Aggregate):
    name: str
    settings: QueueSettings
    removed: bool = False

    @classmethod
    def begin(cls, event: QueueConfigured, time: int) -> Self:
        return cls(event.queue, event.after or QueueSettings())

    def check_accepts(self, spec: JobSpec) -> None:
        settings = self.settings
        if settings.projects is not None and spec.project not in settings.projects:
            raise Forbidden("queue_not_allowed", f"Queue {self.name} is not open to project {spec.project}.")
        self.check_limits(spec)
        if settings.state is QueueState.CLOSED:
            raise Conflict("queue_closed", f"Queue {self.name} is closed to new jobs. Use another queue.")

    def check_limits(self, spec: JobSpec) -> None:
        settings = self.settings
        if spec.time_limit and settings.max_time_limit and spec.time_limit > settings.max_time_limit:
            longest = format_duration(settings.max_time_limit)
            mend = f"is above the max_time_limit of queue {self.name}. Ask for {longest} or less."
            raise bad_value("time_limit", format_duration(spec.time_limit), mend)
        if settings.min_size or settings.max_size:
            size = spec.least_charge()
            for resource, least in settings.min_size.items():
                if size.get(resource, 0) < least:
                    raise self._wrong_size("at least", resource, least, size.get(resource, 0))
            for resource, most in settings.max_size.items():
                if size.get(resource, 0) > most:
                    raise self._wrong_size("at most", resource, most, size[resource])

    def remove(self, live_jobs: int) -> QueueConfigured:
        if self.name == DEFAULT_QUEUE:
            raise Conflict("queue_in_use", "The default queue always exists. Close it instead.")
        if live_jobs:
            detail = f"Queue {self.name} has {plural(live_jobs, 'live job')}. Close it, and let them end."
            raise Conflict("queue_in_use", detail)
        return QueueConfigured(self.name, self.settings, None)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, QueueConfigured):
            self.settings = event.after or self.settings
            self.removed = event.after is None

    def _wrong_size(self, side: str, resource: str, bound: int, asked: int) -> Invalid:
        detail = (
            f"Queue {self.name} takes jobs of {side} {describe_amount(resource, bound)}; "
            f"this one asks for {describe_amount(resource, asked)}."
        )
        numbers = {"limit": to_number(resource, bound), "asked": to_number(resource, asked)}
        return Invalid("queue_size", detail, {"resource": resource, **numbers})
