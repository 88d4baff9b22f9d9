"""The list of jobs, and one job's page."""

from collections import Counter

from ...domain.errors import NotFound
from ...domain.job_events import FINISHED, HOLDING, WAITING, JobState
from ...projections.audit import JobFilter
from ..schemas.audit import StoryQuery
from ..schemas.queries import JobsQuery
from ..views import jobs
from ..views.explanations import why_view
from ..views.stories import story_view
from .frame import Frame
from .output import Output

_JOBS_IN_A_PAGE = "50"
_STATES = {
    "all": frozenset(JobState),
    "waiting": WAITING,
    "running": HOLDING,
    "finished": FINISHED,
    "failed": frozenset({JobState.FAILED, JobState.EXPIRED, JobState.EVICTED}),
}


def jobs_page(frame: Frame) -> tuple[str, dict[str, object]]:
    state = frame.choice("state", list(_STATES), "all")
    query = frame.parameters(JobsQuery, limit=_JOBS_IN_A_PAGE, order="desc", state=None)
    wanted = JobFilter(query.project, query.user, frozenset(_STATES[state]), queue=query.queue)
    page = jobs.job_page(wanted, query, frame.moment, frame.viewer)
    return "jobs.html", {"page": page, "state": state, "states": list(_STATES)}


def job_page(job_id: int, output: Output | None, frame: Frame) -> tuple[str, dict[str, object]]:
    moment, viewer = frame.moment, frame.viewer
    if job_id > moment.state.last_job_id:
        raise NotFound("job_not_found", f"Job {job_id} had not been submitted at this time.")
    job, why = jobs.job_by_id(job_id, moment, viewer), why_view(job_id, moment, viewer)
    constraints = moment.job(job_id).spec.constraints
    story = story_view("job", str(job_id), frame.parameters(StoryQuery), frame.reader, frame.at, viewer)
    waits: Counter[str] = Counter()
    for wait in story.waits:
        waits[wait.text] += round(wait.seconds)
    return "job.html", {
        "job": job,
        "constraints": [str(constraint) for constraint in constraints],
        "why": why,
        "story": story,
        "waits": (+waits).most_common(),
        "output": output,
    }
