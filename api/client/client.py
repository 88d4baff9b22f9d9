"""The client's front door."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Self, Unpack

from ..schemas.cluster import AppliedView, ClusterBody, StatusView
from ..schemas.common import Amount, ConstraintBody
from ..schemas.jobs import AffinityBody, DependencyBody, JobBody
from ..schemas.tokens import CallerView
from .arrays import Arrays
from .cloud import Cloud, Instances, Providers
from .cluster import Nodes, Pool, Projects
from .discovery import find_server
from .errors import LeaseLost
from .events import Events
from .history import History, Rates
from .jobs import Jobs
from .lease import Lease
from .scheduling import Queues, Reservations, Scheduler, Shares
from .tokens import Tokens
from .transport import At, Transport, WriteOptions
from .trust import CaFile
from .waiting import Span, to_wire


class Client:
    """A connection to one cluster, safe to share among threads.

    `url` and `token` default to TENURE_URL and TENURE_TOKEN, then to a server that this user runs on this
    machine. `timeout` bounds each attempt, in seconds. A call that gets no answer, or a 503, is tried again
    with the same idempotency key for `retry_for` seconds. Given several URLs, as a list or with commas
    between them, it goes on to the next server at once, and stays with the one that answers. `ca`, by
    default TENURE_CA, is a PEM file of the authorities to trust in place of the system's.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        retry_for: float = 30,
        ca: CaFile = None,
    ) -> None:
        urls = url if url is None or isinstance(url, str) else ",".join(url)
        self._transport = Transport(*find_server(urls, token), timeout, retry_for, ca)
        self.projects = Projects(self._transport)
        self.pool = Pool(self._transport)
        self.nodes = Nodes(self._transport)
        self.jobs = Jobs(self._transport)
        self.arrays = Arrays(self._transport)
        self.queues = Queues(self._transport)
        self.reservations = Reservations(self._transport)
        self.scheduler = Scheduler(self._transport)
        self.shares = Shares(self._transport)
        self.providers = Providers(self._transport)
        self.instances = Instances(self._transport)
        self.cloud = Cloud(self._transport)
        self.tokens = Tokens(self._transport)
        self.events = Events(self._transport)
        self.history = History(self._transport)
        self.rates = Rates(self._transport)

    @property
    def url(self) -> str:
        return self._transport.url

    def me(self) -> CallerView:
        return self._transport.read("/me", CallerView, {})

    def sign_in_link(self) -> str:
        """Signs one browser in to the web pages with this token's rights, within five minutes."""
        return self.url + self._transport.sign_in_path()

    def status(self, *, at: At = None) -> StatusView:
        return self._transport.read("/status", StatusView, {"at": at})

    def apply(
        self,
        cluster: ClusterBody,
        *,
        dry_run: bool = False,
        prune: bool = False,
        **options: Unpack[WriteOptions],
    ) -> AppliedView:
        """Makes the cluster match, all or nothing. With `prune`, whatever `cluster` omits is removed."""
        query = {"dry_run": dry_run or None, "prune": prune or None}
        return self._transport.write("POST", "/apply", AppliedView, cluster, query, **options)

    def lease(
        self,
        project: str,
        *,
        cpu: Amount | None = None,
        memory: Amount | None = None,
        gpu: Amount | None = None,
        disk: Amount | None = None,
        resources: Mapping[str, Amount] | None = None,
        count: int = 1,
        tier: Literal["auto", "private", "shared"] = "auto",
        queue: str = "default",
        reservation: str | None = None,
        priority: int | None = None,
        preemptible: bool = False,
        min_run: Span | None = None,
        grace: Span | None = None,
        requeue: bool = False,
        time_limit: Span | None = None,
        ttl: Span | None = "60s",
        constraints: Sequence[ConstraintBody] = (),
        affinities: Sequence[AffinityBody] = (),
        spread_over: str | None = None,
        after: Sequence[int | DependencyBody] = (),
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        wait: bool = True,
        timeout: Span | None = None,
        on_lost: Callable[[LeaseLost], None] | None = None,
        **options: Unpack[WriteOptions],
    ) -> Lease:
        """Takes resources, and holds them until the lease is released or its `with` block ends.

        It waits for the grant unless `wait` is false, and raises `NotGranted` if there is none within
        `timeout`. `on_lost` is called, in another thread, if the lease ends or must stop while it is held.
        """
        named = {"cpu": cpu, "memory": memory, "gpu": gpu, "disk": disk}
        body = JobBody(
            project=project,
            resources={
                **(resources or {}),
                **{key: value for key, value in named.items() if value is not None},
            },
            count=count,
            tier=tier,
            queue=queue,
            reservation=reservation,
            priority=priority,
            preemptible=preemptible,
            min_run=to_wire(min_run),
            grace=to_wire(grace),
            requeue=requeue,
            time_limit=to_wire(time_limit),
            ttl=to_wire(ttl),
            constraints=list(constraints),
            affinities=list(affinities),
            spread_over=spread_over,
            after=list(after),
            name=name,
            labels=dict(labels or {}),
            if_busy="queue" if wait else "refuse",
        )
        return Lease(self.jobs, self.jobs.acquire(body, timeout=timeout, **options), on_lost)

    def close(self) -> None:
        """Closes idle connections. A later call opens a new one."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
