"""Medians, ratios and verdicts, as a Markdown table and as JSON."""

import os
from collections import defaultdict
from statistics import median
from typing import NamedTuple

from .figures import COMMIT_DELAY_MS, Figure, System
from .trial import Settings, Trial

_HEADINGS = {
    System.SQLITE: "Tenure",
    System.POSTGRESQL: "on PostgreSQL",
    System.DELAYED: f"{COMMIT_DELAY_MS} ms more a commit",
    System.NOMAD: "Nomad",
}
_NOTES = {
    System.NOMAD: "In brackets: how many times better than Nomad, which also signs an identity token "
    "for each allocation, and scores only two nodes for a batch job. It runs with no tokens or quotas.",
    System.DELAYED: f"The {COMMIT_DELAY_MS} ms are a sleep after each of Tenure's commits to SQLite. "
    "Nomad has no such delay.",
}
_VERDICTS = {True: "met", False: "missed", None: ""}


class Row(NamedTuple):
    figure: Figure
    values: dict[System, list[float]]
    medians: dict[System, float]
    ratios: dict[System, float]
    is_met: bool | None


class Report:
    """Targets are for SQLite, at scale 1."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._values: defaultdict[Figure, defaultdict[System, list[float]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._trials: list[dict[str, object]] = []
        self.failures: list[str] = []

    def add(self, workload: str, trial: Trial, seconds: float) -> None:
        for figure, values in trial.figures.items():
            self._values[figure][trial.system] += values
        self._trials.append(
            {"workload": workload, "system": trial.system, "seconds": seconds, **trial.details}
        )

    def rows(self) -> list[Row]:
        return [self._row(figure, values) for figure, values in self._values.items()]

    def markdown(self) -> str:
        rows, settings = self.rows(), self._settings
        systems = [system for system in System if any(system in row.values for row in rows)]
        table = [["work", *map(_HEADINGS.get, systems), "target", "verdict"], ["---"] * (len(systems) + 3)]
        for row in rows:
            cells = (_cell(row, system) for system in systems)
            table.append([row.figure.title, *cells, row.figure.target, _VERDICTS[row.is_met]])
        notes = [f"Medians of {settings.runs} run(s) on {len(os.sched_getaffinity(0))} cores."]
        notes += [note for system, note in _NOTES.items() if system in systems]
        if settings.scale != 1:
            notes.append(f"Sizes are {settings.scale:g} times those named, so no target is judged.")
        notes += [f"FAILED: {failure}" for failure in self.failures]
        return "\n".join([*(f"| {' | '.join(cells)} |" for cells in table), "", *notes])

    def document(self) -> dict[str, object]:
        figures = [
            {
                **row._asdict(),
                "figure": row.figure.title,
                "unit": row.figure.unit,
                "target": row.figure.target,
            }
            for row in self.rows()
        ]
        sizes = {"scale": self._settings.scale, "runs": self._settings.runs}
        return {**sizes, "figures": figures, "trials": self._trials, "failures": self.failures}

    def _row(self, figure: Figure, values: dict[System, list[float]]) -> Row:
        medians = {system: median(some) for system, some in values.items()}
        ours, nomads = medians.get(System.SQLITE), medians.get(System.NOMAD)
        ratios = {
            system: figure.ratio(value, nomads)
            for system, value in medians.items()
            if nomads and system is not System.NOMAD
        }
        is_met = figure.is_met(ours, nomads) if ours and self._settings.scale == 1 else None
        return Row(figure, values, medians, ratios, is_met)


def _cell(row: Row, system: System) -> str:
    if system not in row.medians:
        return ""
    ratio = f" ({row.ratios[system]:.2f}x)" if system in row.ratios else ""
    return row.figure.spell(row.medians[system]) + ratio
