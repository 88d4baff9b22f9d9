"""`tenure replay`: what would have happened to the recorded work under other settings."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..domain.text import plural
from ..domain.times import from_datetime
from . import formats
from .options import Data, Db, text_option
from .out_files import ReportFile, check_writable, write_file
from .output import print_json, print_table, say, warn
from .values import read_at

if TYPE_CHECKING:
    from ..simulation.replay.report import Figures, ReplayReport
    from ..simulation.replay.run import When

app = typer.Typer()

_PROJECTS_SHOWN = 20
_JOBS_SHOWN = 10


@app.command()
def replay(
    changes_file: Annotated[
        Path | None, text_option("--with", "FILE", "A cluster file whose entries patch the real settings.")
    ] = None,
    start: Annotated[
        str | None, text_option("--from", "WHEN", "A time or a log position. Default: the first job.")
    ] = None,
    end: Annotated[
        str | None, text_option("--to", "WHEN", "A time or a log position. Default: the log's end.")
    ] = None,
    report_file: ReportFile = None,
    data: Data = None,
    db: Db = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Run the recorded work again under other quotas, nodes or policies. The log is only read."""
    from ..api.cluster_file import read_cluster_patch
    from ..simulation.replay import run
    from .offline import failing_plainly, locate_log, progress_bar

    changes = read_cluster_patch(changes_file.expanduser()) if changes_file else {}
    if changes_file and not changes:
        warn([f"{changes_file} holds no changes."])
    period = _read_when(start, "--from"), _read_when(end, "--to")
    with failing_plainly(), progress_bar("Reading the log") as on_progress:
        storage = locate_log(data, db)
        if report_file:
            inputs = [changes_file, storage.file, *storage.audit_files(), *storage.side_files()]
            check_writable(report_file, "--report", "report.html", inputs)
        report = run.replay(storage, changes, *period, on_progress)
    warn(map(formats.with_local_times, report.warnings))
    if as_json:
        print_json(report)
    else:
        _print_summary(report)
    if report_file:
        from ..simulation.html_reports import replay_page

        write_file(report_file, replay_page(report))


def _read_when(text: str | None, flag: str) -> "When":
    from ..simulation.replay.run import When

    when = read_at(text, flag)
    return When(time=from_datetime(when)) if isinstance(when, datetime) else When(position=when)


def _print_summary(report: "ReplayReport") -> None:
    period = f"from {formats.moment(report.start)} to {formats.moment(report.end)}"
    say(f"Replayed {plural(report.jobs, 'job')} {period}. The changes move {report.jobs_moved:,} of them.")
    drift = report.drift
    has_drift = bool(drift and drift.jobs_moved)
    if drift and has_drift:
        say(
            f"With no changes, the start of {plural(drift.jobs_moved, 'job')} differs from the real one. "
            f"Waits drift by {_time(drift.mean_seconds)} on average, and at most {_time(drift.max_seconds)}."
        )
    elif drift:
        say("With no changes, every job would start when it really did.")
    say(f"Each figure is actual -> {'unchanged -> ' if has_drift else ''}what-if, or one that they share.")
    say()
    _print_projects(report, has_drift)
    if report.most_changed:
        say()
        _print_jobs(report, has_drift)


def _print_projects(report: "ReplayReport", has_drift: bool) -> None:
    columns: dict[str, Callable[[Figures], str]] = {
        "MEAN WAIT": lambda figures: _time(figures.mean_wait_seconds),
        "P95 WAIT": lambda figures: _time(figures.p95_wait_seconds),
        "CPU USE": lambda figures: f"{figures.utilization:.1%}",
        "GPU USE": lambda figures: f"{figures.utilization_by_resource.get('gpu', 0):.1%}",
        "EVICTIONS": lambda figures: f"{figures.evictions:,}",
        "NOT RUN": lambda figures: f"{figures.refused + figures.never_started:,}",
        "COST": lambda figures: f"{figures.cost:,.2f}",
    }
    totals = report.total.actual, report.total.what_if
    if not any("gpu" in figures.utilization_by_resource for figures in totals):
        del columns["GPU USE"]
    if not any(figures.refused + figures.never_started for figures in totals):
        del columns["NOT RUN"]
    heaviest_first = sorted(report.projects.items(), key=lambda item: -item[1].actual.utilization)
    rows: list[list[str]] = []
    for name, one in [("(all)", report.total), *heaviest_first[:_PROJECTS_SHOWN]]:
        runs = [one.actual, *([one.unchanged] if one.unchanged and has_drift else []), one.what_if]
        cells = (_beside([spell(figures) for figures in runs]) for spell in columns.values())
        rows.append([name, f"{one.actual.jobs:,}", *cells])
    print_table(("PROJECT", "JOBS", *columns), rows, "")
    if hidden := len(heaviest_first[_PROJECTS_SHOWN:]):
        say(f"... and {plural(hidden, 'smaller project')}, which --json lists.")


def _print_jobs(report: "ReplayReport", has_drift: bool) -> None:
    rows: list[tuple[object, ...]] = []
    for job in report.most_changed[:_JOBS_SHOWN]:
        unchanged = [job.unchanged_wait_seconds] if has_drift else []
        waits = job.actual_wait_seconds, *unchanged, job.what_if_wait_seconds
        cell = _beside(["refused" if wait is None else _time(wait) for wait in waits])
        rows.append((job.id, job.name, job.project, job.user, cell))
    say("The jobs most changed:")
    print_table(("JOB", "NAME", "PROJECT", "USER", "WAIT"), rows, "")


def _beside(values: list[str]) -> str:
    return values[0] if len(set(values)) == 1 else " -> ".join(values)


def _time(seconds: float | None) -> str:
    """To the millisecond under a second, to the second for the first hour, and then to the minute."""
    if seconds is None:
        return "-"
    rounded = round(seconds, 3 if seconds < 1 else 0)
    return formats.duration(rounded if rounded < 3600 else rounded - rounded % 60)
