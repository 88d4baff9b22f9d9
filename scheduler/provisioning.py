"""Overflow: jobs that owned nodes leave waiting start on rented instances, or have some rented for them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ..domain.amounts import ONE
from ..domain.job import Job
from ..domain.job_events import Funnel
from ..domain.job_spec import JobSpec
from ..domain.money import month_of
from ..domain.project import Tier
from ..domain.times import HORIZON
from .apportioning import Cost, Want, apportion
from .cloud_plan import BOOTING, Purchase, Wait
from .fleet import Berth, Fleet
from .order import Turn
from .plan import STARTS_IN_A_PASS, Holding, Obstacle, Plan, Start
from .rental import Offer, Rental
from .rooms import Limit

_JOBS_IN_A_PASS = 20_000


@dataclass
class _Wanted:
    """Planned instances of one type, which any of `offers` could supply."""

    offers: Sequence[Offer]
    berths: list[Berth] = field(default_factory=list[Berth])


class Provisioning:
    """Each job in turn takes room on a ready instance, or else on one to come, or else on a new one.

    New instances for single jobs of equal priority are only planned, and then apportioned among the providers
    together. A job that finds a provider full closes it to all later jobs. One that finds a type at capacity
    closes nothing.
    """

    def __init__(self, plan: Plan, fleet: Fleet) -> None:
        self._plan, self._fleet, self._state = plan, fleet, plan.state
        self._rooms = plan.rooms.working_copy()
        self._closed_limits: set[Limit] = set()
        self._running = len(plan.state.index.on_cloud)
        self._supervisors = sum(job.spec.supervisor for job in plan.state.index.on_cloud.values())
        self._wanted: dict[str, _Wanted] = {}
        # For a lane and a list of berths, how many at its front are known to have no room for that lane.
        self._full: dict[Hashable, int] = {}

    def serve(
        self, line: Iterator[Turn], job_of: Callable[[int], Job], on_grant: Callable[[JobSpec], None]
    ) -> bool:
        """Returns whether it reached every job."""
        plan, band = self._plan, None
        for count, turn in enumerate(line):
            job, rental = job_of(turn.job_id), turn.demand.rental
            assert rental is not None
            last_band, band = band, (turn.demand.queue.urgent, turn.demand.band)
            if (
                (band != last_band or job.spec.count > 1) and not self._rent_wanted()
            ) or count == _JOBS_IN_A_PASS:
                self._rent_wanted()
                return False
            if len(plan.starts) >= STARTS_IN_A_PASS:
                plan.run_again(plan.now)
                return False
            if wait := self._weigh(job, rental):
                self._note(job, wait, is_first_in_lane=turn.place == 0)
            if wait is None or wait.code == BOOTING:
                on_grant(job.spec)
                turn.advance()
            else:
                turn.close()
        return self._rent_wanted()

    def _note(self, job: Job, wait: Wait, *, is_first_in_lane: bool) -> None:
        """What stops it on owned nodes stays its main reason, unless an instance is on its way."""
        self._plan.cloud.waits[job.job_id] = wait
        if is_first_in_lane:
            obstacles = self._plan.obstacles.setdefault(job.job_id, [])
            if wait.code == BOOTING or not obstacles:
                obstacles.insert(0, Obstacle(wait.code))

    def _weigh(self, job: Job, rental: Rental) -> Wait | None:
        """None if it starts."""
        short = [self._own_limit_short(offer) for offer in rental.offers]
        offers = [offer for offer, limit in zip(rental.offers, short, strict=True) if limit is None]
        if not offers:
            self._closed_limits.update(filter(None, short))
            return Wait(next(filter(None, short)).kind.value)
        if capped := self._cap_reached(job):
            return capped
        offers = [offer for offer in offers if self._fleet.accounts[offer.provider].takes_work] or offers
        for must_be_ready in (True, False):
            for offer in offers:
                berths = self._seats(rental, offer, must_be_ready=must_be_ready)
                if len(berths) == job.spec.count:
                    return self._seat(job, rental, offer, berths)
        return self._rent_for(job, rental, offers)

    def _own_limit_short(self, offer: Offer) -> Limit | None:
        closed = next((limit for limit, _ in offer.draws if limit in self._closed_limits), None)
        return closed or self._rooms.first_short(offer.draws)

    def _cap_reached(self, job: Job) -> Wait | None:
        settings = self._state.cloud.settings
        if settings.max_running_jobs is not None and self._running >= settings.max_running_jobs:
            return Wait("cloud_limit", limit="max_running_jobs")
        if job.spec.supervisor:
            caps = [provider.settings.max_instances for provider in self._state.providers.values()]
            cap = settings.max_running_jobs or (None if None in caps else sum(filter(None, caps)))
            if cap is not None and self._supervisors >= max(1, cap * settings.supervisor_fraction // ONE):
                return Wait("cloud_limit", limit="supervisor_fraction")
        return None

    def _seats(self, rental: Rental, offer: Offer, *, must_be_ready: bool) -> list[Berth]:
        """A berth for each allocation that has room on the offer's instances, up to the job's count."""
        account = self._fleet.accounts[offer.provider]

        def may_use(berth: Berth) -> bool:
            return (
                (berth.is_ready or not must_be_ready)
                and (account.closed_by is None or berth.is_fresh)
                and berth.is_open_to(rental.spec)
                and berth.kind.is_same_machine(offer.type)
            )

        berths = self._fleet.berths.get((offer.provider, offer.name), []) if account.takes_work else []
        return self._first_fit(rental, berths, (rental, offer.provider, offer.name, must_be_ready), may_use)

    def _first_fit(
        self, rental: Rental, berths: list[Berth], key: Hashable, may_use: Callable[[Berth], bool]
    ) -> list[Berth]:
        seats: list[Berth] = []
        for index in range(self._full.get(key, 0), len(berths)):
            berth = berths[index]
            if (slots := rental.slots(berth.free, berth.devices)) and may_use(berth):
                seats += [berth] * min(slots, rental.spec.count - len(seats))
                if len(seats) == rental.spec.count:
                    break
            elif not seats:
                self._full[key] = index + 1
        return seats

    def _seat(self, job: Job, rental: Rental, offer: Offer, berths: list[Berth]) -> Wait | None:
        plan, spec = self._plan, job.spec
        allocations = tuple(berth.take(spec) for berth in berths)
        self._rooms.take(offer.draws)
        self._running += 1
        self._supervisors += spec.supervisor
        if not all(berth.is_ready for berth in berths):
            return Wait(BOOTING, offer.provider, offer.name)
        for berth in berths:
            berth.is_started_on = True
        end = HORIZON if rental.time_limit is None else plan.now + rental.time_limit + spec.grace
        funnel = Funnel(len(self._state.nodes), len(set(berths)), "cloud")
        plan.starts.append(
            Start(Holding(self._state, job, Tier.SHARED, allocations, end), rental.time_limit, funnel)
        )
        plan.obstacles.pop(job.job_id, None)
        # It may have held a promise on owned nodes, which others can now have.
        plan.run_again(plan.now)
        return None

    def _rent_for(self, job: Job, rental: Rental, offers: list[Offer]) -> Wait | None:
        accounts, is_gang = self._fleet.accounts, job.spec.count > 1
        for key, wanted in () if is_gang else self._wanted.items():
            suits = {(offer.provider, offer.name) for offer in offers}
            if all((offer.provider, offer.name) in suits for offer in wanted.offers) and (
                seats := self._first_fit(rental, wanted.berths, (rental, key), lambda _: True)
            ):
                first = wanted.offers[0]
                return self._seat(job, rental, next(one for one in offers if one[:2] == first[:2]), seats)
        available = [offer for offer in offers if self._is_available(offer)]
        needs = [(offer, self._new_instances(rental, offer)) for offer in available]
        affordable = [
            (offer, count)
            for offer, count in needs
            if accounts[offer.provider].closed_by is None
            and not accounts[offer.provider].short_of(_cost(offer, count))
        ]
        if not affordable:
            return self._refuse(job, rental, offers, needs)
        same_type = [(offer, count) for offer, count in affordable if offer.name == affordable[0][0].name]
        if is_gang:
            offer, count = min(same_type, key=lambda pair: (pair[1], -accounts[pair[0].provider].room.slots))
            return self._rent_for_gang(job, rental, offer, count)
        suppliers = [offer for offer, _ in same_type]
        key = " ".join([suppliers[0].name, *(offer.provider for offer in suppliers)])
        berth = Berth(self._state, suppliers[0].type)
        self._wanted.setdefault(key, _Wanted(suppliers)).berths.append(berth)
        return self._seat(job, rental, suppliers[0], [berth])

    def _is_available(self, offer: Offer) -> bool:
        provider = self._state.providers[offer.provider]
        return provider.settings.enabled and bool(provider.open_zones(offer.name, self._plan.now))

    def _new_instances(self, rental: Rental, offer: Offer) -> int:
        empty = Berth(self._state, offer.type)
        lacking = rental.spec.count - len(self._seats(rental, offer, must_be_ready=False))
        return -(-lacking // rental.slots(empty.free, empty.devices))

    def _rent_for_gang(self, job: Job, rental: Rental, offer: Offer, count: int) -> Wait | None:
        self._buy(offer, count, job.job_id)
        self._fleet.berths.setdefault((offer.provider, offer.name), []).extend(
            Berth(self._state, offer.type) for _ in range(count)
        )
        return self._seat(job, rental, offer, self._seats(rental, offer, must_be_ready=False))

    def _refuse(self, job: Job, rental: Rental, offers: list[Offer], needs: list[tuple[Offer, int]]) -> Wait:
        plan, accounts = self._plan, self._fleet.accounts
        for offer in offers:
            for setback in self._state.providers[offer.provider].setbacks:
                if setback.until > plan.now:
                    plan.run_again(setback.until)
        if not needs:
            enabled = [offer for offer in offers if accounts[offer.provider].provider.settings.enabled]
            return Wait("cloud_capacity" if enabled else "cloud_disabled", *(enabled or offers)[0][:2])
        offer, count = needs[0]
        first = accounts[offer.provider]
        wait = Wait(
            "cloud_limit", offer.provider, offer.name, first.short_of(_cost(offer, count)), first.closed_by
        )
        for offer, count in needs:
            account = accounts[offer.provider]
            if account.short_of(_cost(offer, count)) == "monthly_budget":
                plan.run_again(month_of(plan.now)[2])
            elif account.closed_by is None:
                # Or a gang would shut down the instances that it has, to make room for their like.
                for berth in self._seats(rental, offer, must_be_ready=False):
                    berth.is_counted_on = True
                account.closed_by, account.wanted = job.job_id, _cost(offer, count)
        return wait

    def _rent_wanted(self) -> bool:
        """Returns whether every planned instance was granted. If not, the next pass takes it from there."""
        wanted, self._wanted = self._wanted, {}
        if not wanted:
            return True
        self._full.clear()
        starved = self._state.cloud.starved_rounds
        wants = [
            Want(
                key,
                len(one.berths),
                {offer.provider: _cost(offer, 1) for offer in one.offers},
                starved.get(one.offers[0].name, 0),
            )
            for key, one in wanted.items()
        ]
        grants = apportion(wants, {name: account.room for name, account in self._fleet.accounts.items()})
        is_whole = True
        for key, one in wanted.items():
            granted = grants.get(key, {})
            is_whole &= sum(granted.values()) == len(one.berths)
            if not granted:
                self._plan.cloud.starved.add(one.offers[0].name)
            for offer in one.offers:
                count = granted.get(offer.provider, 0)
                self._buy(offer, count, None)
                berths, one.berths = one.berths[:count], one.berths[count:]
                self._fleet.berths.setdefault((offer.provider, offer.name), []).extend(berths)
        return is_whole

    def _buy(self, offer: Offer, count: int, gang: int | None) -> None:
        account = self._fleet.accounts[offer.provider]
        account.take(_cost(offer, count))
        zone = account.provider.open_zones(offer.name, self._plan.now)[0]
        self._plan.cloud.purchases += [Purchase(offer.provider, offer.name, zone, gang)] * count


def _cost(offer: Offer, count: int) -> Cost:
    return Cost(offer.type.slots * count, offer.type.price * count)
