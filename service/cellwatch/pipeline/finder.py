"""From scores to findings: what is wrong with a record, and how much it costs."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellwatch.config.incidents import KpiLimit
from cellwatch.incidents.describe import number
from cellwatch.incidents.findings import REPORT, Driver, Finding, Findings, Period
from cellwatch.incidents.incident import Kind
from cellwatch.incidents.roster import GroupInfo, Lineup
from cellwatch.records.batch import Batch
from cellwatch.scoring.group_scorer import Scored
from cellwatch.scoring.model import GroupModel, Model
from cellwatch.scoring.ring import NO_OFFSET, NOT_SENT, run_starts
from cellwatch_models.detector import Condition, Level
from cellwatch_models.detector.kpi import Topic

_TRAFFIC_TOPICS = (Topic.USERS, Topic.TRAFFIC, Topic.LOAD, Topic.ATTEMPTS)
_KINDS = {Condition.OUTAGE: Kind.OUTAGE, Condition.SLEEPING: Kind.SLEEPING}
_DRIVERS = 4
_DEGRADED = 0.25
"""The share of a cell's service counted as lost while it carries its traffic badly."""


@dataclass(frozen=True, slots=True)
class _Yardsticks:
    """The columns by which a group's impact is measured, where it has them."""

    users: int | None
    traffic: int | None
    load: int | None
    average_load: float

    @classmethod
    def of(cls, group: GroupModel) -> "_Yardsticks":
        known = np.isfinite(group.usual)
        means = np.where(known, group.usual, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        columns = [
            [n for n, kpi in enumerate(group.detector.kpis) if kpi.topic is topic and means[n] > 0]
            for topic in _TRAFFIC_TOPICS
        ]
        users, traffic = next(iter(columns[0]), None), max(columns[1], key=means.__getitem__, default=None)
        load = next((column for column in (users, traffic, *columns[2], *columns[3]) if column is not None), None)
        return cls(users, traffic, load, 1.0 if load is None else float(means[load]))


def lineups(model: Model) -> list[Lineup]:
    result = []
    for name, group in model.groups.items():
        traffic = _Yardsticks.of(group).traffic
        traffic_kpi = None if traffic is None else group.detector.kpis[traffic].name
        info = GroupInfo(name, model.period, model.last, len(group.inputs), traffic_kpi)
        result.append(Lineup(info, group.cells, group.reporting))
    return result


class Finder:
    """Made from the whole model, so that every shard measures impact alike."""

    def __init__(self, model: Model, limits: dict[str, KpiLimit]) -> None:
        self._limits = limits
        self._yardsticks = {name: _Yardsticks.of(group) for name, group in model.groups.items()}
        self._known_sites = np.sort(np.concatenate([_site_hashes(group.cells) for group in model.groups.values()]))

    def findings(self, results: list[Scored], batch: Batch) -> list[Findings]:
        sites = self._new_sites(batch) if results else {}
        return [self._findings(scored, sites) for scored in results]

    def _findings(self, scored: Scored, sites: dict[str, str]) -> Findings:
        rows, scores, yardsticks = scored.rows, scored.scores, self._yardsticks[scored.group.name]
        order = np.argsort(rows.times, kind="stable")
        cell_starts, period_starts = run_starts(rows.cells), run_starts(rows.times[order])
        reports = np.empty(len(rows), REPORT)
        reports["cell"] = np.searchsorted(rows.cells[cell_starts], rows.cells)[order]
        absent = scored.readings.values == NOT_SENT
        reports["kpis_sent"] = absent.shape[1] - (absent.sum(axis=1)[order] if absent.any() else 0)
        reports["lingering"], reports["rebaselined"] = scores.lingering[order], scores.rebaselined[order]
        for field, values in (("load", rows.values), ("expected_load", scores.expected)):
            reports[field] = (
                np.nan if yardsticks.load is None else values[order, yardsticks.load] / yardsticks.average_load
            )

        breaches = self._breaches(scored)
        bad = (scores.level == Level.WARNING) | (scores.level == Level.CRITICAL)
        bad |= (scores.condition == Condition.OUTAGE) | (scores.condition == Condition.SLEEPING)
        bad[list(breaches)] = True
        places = np.flatnonzero((bad & (scores.condition != Condition.PLANNED))[order])
        found = _describe(scored, order[places], yardsticks, breaches) if len(places) else []

        cell_ids = scored.names
        firsts = order[period_starts]
        stamps = zip(rows.times[firsts].tolist(), scored.readings.offsets[firsts].tolist(), strict=True)
        return Findings(
            scored.group.name,
            cell_ids,
            {cell: sites[cell] for cell in sites.keys() & cell_ids} if sites else {},
            [Period(time, None if offset == NO_OFFSET else offset) for time, offset in stamps],
            [*period_starts[1:].tolist(), len(rows)],
            reports,
            list(zip(places.tolist(), found, strict=True)),
        )

    def _new_sites(self, batch: Batch) -> dict[str, str]:
        if batch["site_id"].null_count() == len(batch):
            return {}
        hashes = _site_hashes(batch)
        order = np.argsort(hashes)  # Searching in order is several times faster.
        new = np.empty(len(hashes), np.bool_)
        new[order] = (
            self._known_sites.take(np.searchsorted(self._known_sites, hashes[order]), mode="clip") != hashes[order]
        )
        if not new.any():
            return {}
        return dict(batch["cell_id", "site_id"].filter(new).drop_nulls().unique("cell_id", keep="last").iter_rows())

    def _breaches(self, scored: Scored) -> dict[int, tuple[int, KpiLimit, str]]:
        """For each row past one of the operator's limits: the column, the limit, and that in words."""
        breaches: dict[int, tuple[int, KpiLimit, str]] = {}
        columns = {kpi.name: column for column, kpi in enumerate(scored.group.detector.kpis)} if self._limits else {}
        for name, limit in sorted(self._limits.items(), key=lambda item: item[1].severity == "critical"):
            for bound, passes, side in ((limit.min, np.less, "below"), (limit.max, np.greater, "above")):
                if bound is not None and name in columns:
                    rows = np.flatnonzero(passes(scored.rows.values[:, columns[name]], np.float32(bound))).tolist()
                    words = f"{name} is {side} its limit of {number(bound, 6)}"
                    breaches |= dict.fromkeys(rows, (columns[name], limit, words))
        return breaches


def _site_hashes(frame: pl.DataFrame) -> NDArray[np.uint64]:
    return pl.DataFrame([frame["cell_id"], frame["site_id"]]).hash_rows().to_numpy()


def _describe(
    scored: Scored, rows: NDArray[np.int64], yardsticks: _Yardsticks, breaches: dict[int, tuple[int, KpiLimit, str]]
) -> list[Finding]:
    scores, kpis = scored.scores, scored.group.detector.kpis
    blame = np.nan_to_num(scores.blame[rows])
    blame[np.arange(len(rows)), scores.top_kpi[rows]] += blame.max(axis=1) + 1e-6
    ranked = np.argsort(-blame, axis=1, kind="stable")[:, :_DRIVERS]
    counts = (np.take_along_axis(blame, ranked, axis=1) > 0.05 * blame.max(axis=1, keepdims=True)).sum(axis=1)
    figures = np.stack(
        [table[rows] for table in (scored.rows.values, scores.expected, scores.low, scores.high)], axis=2
    )

    findings = []
    for row, best, count, table in zip(rows.tolist(), ranked.tolist(), counts.tolist(), figures, strict=True):
        kind = _KINDS.get(scores.condition[row], Kind.ANOMALY)
        is_down = kind is not Kind.ANOMALY
        column, limit, words = breaches.get(row, (None, None, None))
        leads = [column, yardsticks.load if kind is Kind.SLEEPING else None]
        columns = list(dict.fromkeys(c for c in (*leads, *best[:count]) if c is not None))[:_DRIVERS] or best[:1]
        drivers = tuple(Driver(kpis[c].name, *map(_known, table[c].tolist())) for c in columns)
        is_traffic = kpis[columns[0]].topic in _TRAFFIC_TOPICS and not limit
        surge = is_traffic and not is_down and bool(table[columns[0], 0] > table[columns[0], 1])
        gap, expected_load = _shortfall(table, columns[0] if is_traffic and not is_down else yardsticks.load, is_down)
        harm = 1.0 if is_down else gap / expected_load if is_traffic and expected_load else _DEGRADED
        size = _shortfall(table, yardsticks.load, is_down)[1]
        users_lost, users = _shortfall(table, yardsticks.users, is_down)
        findings.append(
            Finding(
                kind,
                grave=is_down
                or bool(scores.level[row] == Level.CRITICAL)
                or bool(limit and limit.severity == "critical"),
                score=_known(float(scores.score[row])) or 0.0,
                drivers=drivers,
                size=None if size is None else size / yardsticks.average_load,
                users=users,
                harm=0.0 if surge else harm,
                users_lost=0.0 if surge else users_lost,
                traffic_lost=0.0 if surge else _shortfall(table, yardsticks.traffic, is_down)[0],
                surge=surge,
                limit=words,
            )
        )
    return findings


def _shortfall(table: NDArray[Any], column: int | None, is_down: bool) -> tuple[float, float | None]:
    """How far a KPI is under its expected value, if it is under its usual range; and that expected value."""
    if column is None:
        return 0.0, None
    observed, expected, low, _ = table[column].tolist()
    if not isfinite(expected):
        return 0.0, None
    if not isfinite(observed):
        observed = 0.0 if is_down else expected
    return (max(expected - observed, 0.0) if is_down or observed < low else 0.0), max(expected, 0.0)


def _known(value: float) -> float | None:
    return value if isfinite(value) else None
