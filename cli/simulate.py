"""`tenure simulate`: runs a trace through the core on a virtual clock."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..api.schemas.queues import Backfill, QueueOrder
from ..domain.text import plural
from ..domain.times import parse_duration
from . import formats
from .options import text_option
from .out_files import ReportFile, check_writable, write_file
from .output import fail, print_fields, print_json, print_table, say, warn

if TYPE_CHECKING:
    from ..simulation.report import Figures, Report

app = typer.Typer()

_PROJECTS_SHOWN = 20


@app.command()
def simulate(
    trace_file: Annotated[
        Path,
        typer.Argument(metavar="TRACE", help="Standard Workload Format or an sacct dump, plain or gzip."),
    ],
    cluster: Annotated[
        Path | None, text_option("--cluster", "FILE", "A cluster file. Default: the trace's own machine.")
    ] = None,
    order: Annotated[
        QueueOrder | None,
        typer.Option(help="The order of every queue. Default: the cluster's; fifo for SWF alone."),
    ] = None,
    backfill: Annotated[Backfill | None, typer.Option(help="Default: the cluster's, or easy.")] = None,
    boot_time: Annotated[
        str, typer.Option("--boot-time", metavar="DURATION", help="How long a rented instance takes to boot.")
    ] = "2m",
    columns: Annotated[
        str | None, text_option("--columns", "A,B,...", "The columns of an sacct dump that has no header.")
    ] = None,
    schedule: Annotated[
        Path | None, text_option("--schedule", "OUT.csv", "Write when each job started and ended.")
    ] = None,
    report_file: ReportFile = None,
    data: Annotated[
        Path | None, text_option("--data", "DIR", "Keep the log in a new folder, for `tenure serve` to open.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Run a workload trace through the real scheduler on a virtual clock, and report waits and use."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from ..api.cluster_file import read_cluster_file
    from ..service.errors import LogError
    from ..simulation import run
    from ..simulation.reading import read_trace
    from ..simulation.scenario import Overrides
    from ..simulation.stores import new_log

    described = read_cluster_file(cluster.expanduser()) if cluster else None
    if described and not (described.nodes or described.providers):
        fail(f"{cluster} describes no nodes and no providers, so no job could run.")
    overrides = Overrides(order, backfill, parse_duration(boot_time, "--boot-time"))
    for name, provider in described.providers.items() if described else ():
        if overrides.boot_time > parse_duration(provider.boot_timeout, "boot_timeout"):
            fail(f"--boot-time is longer than the boot_timeout of {name}, so no instance would ever join.")
    if schedule:
        schedule = schedule.expanduser()
        check_writable(schedule, "--schedule", "schedule.csv", [trace_file, cluster])
    if report_file:
        check_writable(report_file, "--report", "report.html", [trace_file, cluster, schedule])
    progress = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    try:
        with progress, new_log(data) if data else nullcontext() as store:
            task = progress.add_task("Reading", total=None)
            trace = read_trace(trace_file.expanduser(), columns)
            progress.update(task, description="Simulating", total=len(trace.jobs))
            simulated = run.simulate(
                trace, described, store, lambda done: progress.update(task, completed=done), overrides
            )
    except LogError as error:
        fail(str(error))
    report = simulated.report
    warn(report.warnings)
    if as_json:
        print_json(report)
    else:
        _print_summary(report)
    if report_file:
        from ..simulation.html_reports import simulation_page

        write_file(report_file, simulation_page(trace_file.name, simulated))
    if schedule:
        try:
            with schedule.open("w", encoding="utf-8", newline="") as file:
                simulated.schedule.write(file)
        except OSError as error:
            fail(f"Cannot write {schedule}: {error.strerror}.")


def _print_summary(report: "Report") -> None:
    owned = f"{plural(report.nodes, 'node')} ({formats.resources(report.capacity)})" if report.nodes else ""
    rented = plural(report.instances, "rented instance") if report.instances or not owned else ""
    cluster = " and ".join(filter(None, (owned, rented)))
    if report.jobs:
        say(f"Ran {plural(report.jobs, 'job')} on {cluster} in {_time(report.makespan_seconds)}.")
        _print_figures(report)
    else:
        say(f"No job could run on {cluster}.")
    if report.skipped:
        say()
        say(f"Skipped {report.skipped:,}:")
        rows = [
            (cause, f"{skipped.count:,}", skipped.first_line, skipped.detail)
            for cause, skipped in report.skipped_by_cause.items()
        ]
        print_table(("CAUSE", "COUNT", "FIRST LINE", "WHY"), rows, "")


def _print_figures(report: "Report") -> None:
    waits = {
        "mean": report.mean_wait_seconds,
        "median": report.median_wait_seconds,
        "95th percentile": report.p95_wait_seconds,
        "longest": report.max_wait_seconds,
    }
    use = report.utilization_by_resource
    print_fields(
        [
            ("wait", ", ".join(f"{name} {_time(seconds)}" for name, seconds in waits.items())),
            ("mean bounded slowdown", f"{report.mean_bounded_slowdown:,.2f}"),
            ("utilization", ", ".join(f"{name} {use[name]:.1%}" for name in formats.resource_order(use))),
            ("cloud cost", formats.money(report.cloud_cost) if report.instances else None),
            ("cut at their limit", plural(report.cut_at_limit, "job") if report.cut_at_limit else None),
        ]
    )
    say()
    shown = list(report.projects.items())[:_PROJECTS_SHOWN]
    gpu_heading = ["GPU HOURS"] if report.gpu_hours else []
    print_table(
        ("PROJECT", "JOBS", "CPU HOURS", *gpu_heading, "MEAN WAIT", "LONGEST WAIT", "SLOWDOWN"),
        [_project_row(name, figures, with_gpus=bool(gpu_heading)) for name, figures in shown],
        "",
    )
    if hidden := len(report.projects) - len(shown):
        say(f"... and {plural(hidden, 'smaller project')}, which --json lists.")


def _project_row(name: str, figures: "Figures", *, with_gpus: bool) -> list[str]:
    hours = [figures.cpu_hours, figures.gpu_hours] if with_gpus else [figures.cpu_hours]
    return [
        name,
        f"{figures.jobs:,}",
        *(f"{amount:,.1f}" for amount in hours),
        _time(figures.mean_wait_seconds),
        _time(figures.max_wait_seconds),
        f"{figures.mean_bounded_slowdown:,.2f}",
    ]


def _time(seconds: float | None) -> str:
    """To the second for the first hour, then to the minute."""
    whole = round(seconds or 0)
    return formats.duration(whole if whole < 3600 else whole - whole % 60)
