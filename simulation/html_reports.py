"""The results of a simulation or a replay as one page, with the charts of the web interface."""

from collections import Counter
from datetime import UTC

import numpy as np

from ..api.web.charts import Axis, Palette, Stack, Times, stack
from ..api.web.rendering import render_report
from ..domain.amounts import CPU, GPU
from .replay.report import ReplayReport
from .run import Simulated

_SLICES = 360
_PROJECTS_SHOWN = 30


def simulation_page(trace_name: str, simulated: Simulated) -> bytes:
    report, runs = simulated.report, list(simulated.schedule.runs())
    weights: Counter[str] = Counter()
    for job, _, start, end in runs:
        weights[job.project] += job.cpus * (end - start)
    palette = Palette(weights)
    series = np.array([palette.place(job.project) for job, *_ in runs], np.int64)
    submits, starts, ends = np.array([times for _, *times in runs], np.int64).reshape(-1, 3).T

    def chart(since: Times, until: Times, amounts: list[int], limit: float = 0) -> Stack:
        axis, shape = Axis(int(submits.min()), int(ends.max())), (len(palette.shown), _SLICES)
        levels = axis.levels(since, until, np.array(amounts, np.float64), series, shape)
        return stack(levels, palette, axis.ticks(UTC), limit)

    charts: dict[str, Stack] = {}
    if report.gpu_hours:
        charts["GPUs held"] = chart(starts, ends, [job.gpus for job, *_ in runs], report.capacity.get(GPU, 0))
    if runs:
        charts["CPUs held"] = chart(starts, ends, [job.cpus for job, *_ in runs], report.capacity.get(CPU, 0))
        charts["Jobs waiting"] = chart(submits, starts, [1] * len(runs))
    return render_report(
        "simulation.html",
        name=trace_name,
        report=report,
        charts=charts,
        palette=palette,
        projects=list(report.projects.items())[:_PROJECTS_SHOWN],
    )


def replay_page(report: ReplayReport) -> bytes:
    runs = {"actual": "Actual", "unchanged": "Unchanged", "what_if": "What if"}
    if not (report.drift and report.drift.jobs_moved):
        del runs["unchanged"]
    heaviest_first = sorted(report.projects.items(), key=lambda item: -item[1].actual.utilization)
    rows = [("All projects", report.total), *heaviest_first[:_PROJECTS_SHOWN]]
    return render_report("replay.html", report=report, runs=runs, rows=rows)
