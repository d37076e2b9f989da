"""How some cells have fared over time, and which have fared worst."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import ceil

import numpy as np
import polars as pl

from cellwatch.incidents.incident import Incident, Kind, by_impact
from cellwatch.operations.cells import latest_time
from cellwatch.operations.deployment import Deployment
from cellwatch.operations.incidents import IncidentFilter, list_incidents
from cellwatch.store.incidents import seconds

COLUMNS = 96
SCORE_COLUMNS = ["group", "score", "level"]
_LEAST_STEP = 900
_RAISED = 0.5
"""Of the warning threshold."""
_CELLS_AN_INCIDENT = 6
_CLOSED = 100
_MOST_SCANNED = 500_000
"""Past this many records, the worst cells are taken from the incidents alone."""


class Grade(IntEnum):
    MISSING = 0
    LEARNING = 1
    NORMAL = 2
    RAISED = 3
    WARNING = 4
    CRITICAL = 5


@dataclass(frozen=True)
class HeatRow:
    cell_id: str
    grades: list[Grade]
    """The worst in each column."""
    abnormal_seconds: int
    """At warning or above."""


@dataclass(frozen=True)
class Heat:
    start: int
    step: int
    columns: int
    rows: list[HeatRow]


def grade_cells(
    scores: pl.DataFrame, cell_ids: Sequence[str], warnings: Mapping[str, float], period: int, span: tuple[int, int]
) -> Heat:
    """`warnings` has each group's warning threshold, and `span` starts on a period and excludes its end."""
    start, end = span
    step = period * max(ceil((end - start) / period / (2 * COLUMNS)), 1)
    columns, level = max(ceil((end - start) / step), 1), pl.col("level")
    grade = pl.coalesce(
        pl.when(pl.col("score").is_null()).then(Grade.MISSING.value),
        *(pl.when(level == named.name.lower()).then(named.value) for named in Grade if named is not Grade.NORMAL),
        Grade.NORMAL.value + (_in_warnings(warnings) >= _RAISED).fill_null(False).cast(pl.Int32),
    )
    rows = pl.col("cell_id").replace_strict(cell_ids, range(len(cell_ids)), default=None, return_dtype=pl.Int64)
    graded = (
        scores.filter(pl.col("cell_id").is_in(cell_ids), pl.col("timestamp").is_between(start, end, closed="left"))
        .select(row=rows, column=(pl.col("timestamp") - start) // step, grade=grade)
        .to_numpy()
        .T
    )
    table = np.zeros((len(cell_ids), columns), np.int64)
    np.maximum.at(table, (graded[0], graded[1]), graded[2])
    abnormal = period * np.bincount(graded[0][graded[2] >= Grade.WARNING], minlength=len(cell_ids))
    # The time before any of them has a record is left off.
    first = int(table.any(axis=0).argmax())
    by_cell = zip(cell_ids, table[:, first:].tolist(), abnormal.tolist(), strict=True)
    return Heat(
        start + first * step,
        step,
        columns - first,
        [HeatRow(cell, list(map(Grade, row)), time) for cell, row, time in by_cell],
    )


def rank_cells(
    incidents: Iterable[Incident], scores: pl.DataFrame | None, warnings: Mapping[str, float], limit: int
) -> list[str]:
    """The cells of these incidents in their order, and then those that scored highest."""
    cells = [cell for each in incidents if each.kind is not Kind.FEED for cell in each.cells[:_CELLS_AN_INCIDENT]]
    if scores is not None:
        peaks = scores.group_by("cell_id").agg(peak=_in_warnings(warnings).max()).drop_nulls()
        cells += peaks.sort("peak", "cell_id", descending=[True, False])["cell_id"].head(limit).to_list()
    return list(dict.fromkeys(cells))[:limit]


def grade_stored(
    deployment: Deployment, scores: pl.DataFrame, cell_ids: Sequence[str], span: tuple[int, int]
) -> Heat | None:
    """None if there is nothing to show."""
    _, info = deployment.active()
    return grade_cells(scores, cell_ids, _warnings(deployment), info.period, span) if info and cell_ids else None


def stored_heat(deployment: Deployment, cell_ids: Sequence[str], span: tuple[int, int]) -> Heat | None:
    return grade_stored(deployment, deployment.history.read_scores(*span, cell_ids, SCORE_COLUMNS), cell_ids, span)


def recent_span(deployment: Deployment) -> tuple[int, int]:
    """Up to the data clock: a day, or more where periods are longer than a quarter hour."""
    _, info = deployment.active()
    end, period = latest_time(deployment), info.period if info else _LEAST_STEP
    return end - COLUMNS * period * ceil(_LEAST_STEP / period), end


def recent_heat(deployment: Deployment, opened: Sequence[Incident], limit: int) -> Heat | None:
    """Of the cells that have lately been worst."""
    span, warnings = recent_span(deployment), _warnings(deployment)
    closed = list_incidents(deployment.store, IncidentFilter(state="resolved", limit=_CLOSED)).items
    closed = [each for each in closed if each.resolved_at and seconds(each.resolved_at) > span[0]]
    incidents = [*opened, *sorted(closed, key=by_impact, reverse=True)]
    if deployment.history.count(*span) > _MOST_SCANNED:
        return stored_heat(deployment, rank_cells(incidents, None, warnings, limit), span)
    scores = deployment.history.read_scores(*span, columns=SCORE_COLUMNS)
    return grade_stored(deployment, scores, rank_cells(incidents, scores, warnings, limit), span)


def _warnings(deployment: Deployment) -> dict[str, float]:
    _, info = deployment.active()
    return {group.name: group.summary.warning_score for group in (info.groups if info else ())}


def _in_warnings(warnings: Mapping[str, float]) -> pl.Expr:
    return pl.col("score") / pl.col("group").replace_strict(warnings, default=None, return_dtype=pl.Float64)
