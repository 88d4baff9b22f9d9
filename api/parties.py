"""In whose turn a request waits: see `service/request_queue.py`. No project's name has a colon."""

from typing import Any

from aiohttp import web

from ..domain.token import Role, Token
from ..projections.state import State
from .views.viewer import Viewer

_OF_ROLE = {role: f"role:{role}" for role in Role}
_OF_A_JOB = ("/v1/jobs/", "/v1/arrays/")


def party_of_write(request: web.Request, document: Any, token: Token, state: State) -> str:
    """The project that it names, if the caller acts there: nobody may use up another project's turns.

    The writer may be changing `state` meanwhile, so this only looks up keys.
    """
    project = state.projects.get(_project_named(request, document, state))
    return project.name if project and token.acts_in(project) else _OF_ROLE[token.role]


def party_of_read(token: Token, viewer: Viewer) -> str:
    """A question can span projects, so a member's counts for the first of their own."""
    return min(viewer.projects) if viewer.projects else _OF_ROLE[token.role]


def _project_named(request: web.Request, document: Any, state: State) -> str:
    if number := request.match_info.get("id"):
        is_job = number.isdecimal() and request.path.startswith(_OF_A_JOB)
        job = state.jobs.get(int(number)) if is_job else None
        return job.spec.project if job else ""
    match document:
        case {"project": str(name)} | {"job": {"project": str(name)}}:
            return name
        case _:
            return ""
