"""Decayed use of the shared pool, by project and by user."""

from collections.abc import Mapping
from math import expm1, log

from msgspec import Struct

from ..domain.amounts import add
from ..domain.job_spec import JobSpec
from ..domain.times import SECOND, WEEK

_LOG_OF_TWO = log(2)


class Account(Struct):
    """`past` is in amount-seconds, decayed to `as_of`. `held` has been in use since then."""

    as_of: int
    past: dict[str, float] = {}
    held: dict[str, int] = {}


class FairShare(Struct):
    """Accounts by project and then by user. The user "" is the project as a whole."""

    half_life: int = WEEK
    accounts: dict[str, dict[str, Account]] = {}

    def count_job(self, spec: JobSpec, time: int, sign: int) -> None:
        accounts = self.accounts.setdefault(spec.project, {})
        for user in ("", spec.user):
            if (account := accounts.get(user)) is None:
                account = accounts[user] = Account(time)
            if time != account.as_of:
                self._settle(account, time)
            add(account.held, spec.resources, sign * spec.count)

    def change_half_life(self, half_life: int, time: int) -> None:
        if half_life != self.half_life:
            for accounts in self.accounts.values():
                for account in accounts.values():
                    if time != account.as_of:
                        self._settle(account, time)
            self.half_life = half_life

    def use(self, project: str, user: str, now: int, lookahead: int = 0) -> dict[str, float]:
        """Amount-seconds, with what is held now counted for `lookahead` longer."""
        account = self.accounts.get(project, {}).get(user)
        return self._use(account, now, lookahead) if account else {}

    def _settle(self, account: Account, time: int) -> None:
        account.past, account.as_of = self._use(account, time, 0), time

    def _use(self, account: Account, now: int, lookahead: int) -> dict[str, float]:
        mean_life = self.half_life / _LOG_OF_TWO
        faded = -expm1((account.as_of - now) / mean_life)
        use = account.past.copy()
        for resource in use:
            use[resource] *= 1 - faded
        seconds = (mean_life * faded + lookahead) / SECOND
        for resource, amount in account.held.items():
            use[resource] = use.get(resource, 0) + amount * seconds
        return use


def dominant_part(use: Mapping[str, float], installed: Mapping[str, int]) -> float:
    """The largest part of the cluster that this is of any one resource."""
    largest = 0.0
    for name, amount in use.items():
        if name in installed and (part := amount / installed[name]) > largest:
            largest = part
    return largest
