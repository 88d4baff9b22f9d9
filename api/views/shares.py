"""Where each project and user stands in the fair-share order."""

from collections.abc import Iterable

from ...domain.amounts import ONE, from_thousandths, in_bytes
from ...domain.times import HOUR, SECOND
from ...scheduler.standings import Standings
from ...service.commands.projects import find_project
from ...service.moment import Moment
from ..schemas.common import Numbers, Page
from ..schemas.queries import NamesQuery
from ..schemas.shares import ShareView, UserShareView
from .common import page_of_names
from .viewer import Viewer


def share_page(query: NamesQuery, moment: Moment, viewer: Viewer) -> Page[ShareView]:
    standings = Standings(moment.state, moment.now)
    return page_of_names(moment.state.projects, query, lambda name: _share_view(moment, standings, name))


def share_by_name(name: str, moment: Moment, viewer: Viewer) -> ShareView:
    return _share_view(moment, Standings(moment.state, moment.now), name)


def _share_view(moment: Moment, standings: Standings, name: str) -> ShareView:
    project = find_project(moment.state, name)
    users = sorted(moment.state.fair_share.accounts.get(name, {}).keys() - {""})
    scores = {user: standings.shares.score(name, user) for user in users}
    return ShareView(
        project=name,
        share=from_thousandths(project.settings.share),
        entitled=round(standings.entitled(project), 4),
        received=round(standings.received(name), 4),
        rank=standings.rank(name),
        decayed_use=_hours(moment, name, ""),
        users=[
            UserShareView(user=user, rank=rank, decayed_use=_hours(moment, name, user))
            for rank, user in _ranked(scores.items())
        ],
    )


def _ranked(scores: Iterable[tuple[str, int]]) -> list[tuple[int, str]]:
    """Equal scores share a rank."""
    ranks: dict[int, int] = {}
    ordered = sorted((score, user) for user, score in scores)
    return [(ranks.setdefault(score, place), user) for place, (score, user) in enumerate(ordered, 1)]


def _hours(moment: Moment, project: str, user: str) -> Numbers:
    use = moment.state.fair_share.use(project, user, moment.now)
    hours = {name: seconds * SECOND / HOUR for name, seconds in sorted(use.items())}
    return {
        name: round(amount) if in_bytes(name) else round(amount / ONE, 6) for name, amount in hours.items()
    }
