"""A catalogue from names and values together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cellwatch_models.detector.catalogue.denominators import Evidence, named_denominator, proven_denominator, stand_in
from cellwatch_models.detector.catalogue.names import Meaning, Name, read_name
from cellwatch_models.detector.catalogue.scales import full_scale, least_change
from cellwatch_models.detector.catalogue.values import Column
from cellwatch_models.detector.kpi import Direction, Kind, Kpi, Topic

_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 4_000_000
_MOVES_WITH_TRAFFIC = 0.8
_MOST_ATTEMPTS = 200_000
"""In a cell and period. A larger count is of bytes or packets."""

_TRAITS = {
    Meaning.PLANNED_DOWNTIME: (Kind.PLANNED_DOWNTIME, Topic.OTHER, Direction.UP),
    Meaning.DOWNTIME: (Kind.DOWNTIME, Topic.OTHER, Direction.UP),
    Meaning.AVAILABILITY: (Kind.AVAILABILITY, Topic.OTHER, Direction.DOWN),
    Meaning.SUCCESS_RATE: (Kind.RATE, Topic.FAILURES, Direction.DOWN),
    Meaning.FAILURE_RATE: (Kind.RATE, Topic.FAILURES, Direction.UP),
    Meaning.ATTEMPTS: (Kind.COUNT, Topic.ATTEMPTS, Direction.BOTH),
    Meaning.SUCCESSES: (Kind.COUNT, Topic.ATTEMPTS, Direction.BOTH),
    Meaning.FAILURES: (Kind.COUNT, Topic.FAILURES, Direction.UP),
    Meaning.USERS: (Kind.GAUGE, Topic.USERS, Direction.BOTH),
    Meaning.TRAFFIC: (Kind.VOLUME, Topic.TRAFFIC, Direction.BOTH),
    Meaning.LOAD: (Kind.GAUGE, Topic.LOAD, Direction.BOTH),
    Meaning.THROUGHPUT: (Kind.GAUGE, Topic.THROUGHPUT, Direction.DOWN),
    Meaning.CELL_THROUGHPUT: (Kind.GAUGE, Topic.THROUGHPUT, Direction.BOTH),
    Meaning.QUALITY: (Kind.GAUGE, Topic.RADIO, Direction.DOWN),
    Meaning.INTERFERENCE: (Kind.GAUGE, Topic.RADIO, Direction.UP),
    Meaning.RADIO_ERRORS: (Kind.GAUGE, Topic.RADIO, Direction.UP),
    Meaning.RADIO: (Kind.GAUGE, Topic.RADIO, Direction.BOTH),
    Meaning.DELAY: (Kind.GAUGE, Topic.RADIO, Direction.UP),
    Meaning.DETAIL: (Kind.GAUGE, Topic.OTHER, Direction.BOTH),
    Meaning.UNKNOWN: (Kind.GAUGE, Topic.OTHER, Direction.BOTH),
}
_RATES = (Meaning.SUCCESS_RATE, Meaning.FAILURE_RATE)
_BUSYNESS = (Meaning.USERS, Meaning.TRAFFIC, Meaning.LOAD, Meaning.ATTEMPTS, Meaning.SUCCESSES)
_SERVICE_KINDS = (Kind.AVAILABILITY, Kind.DOWNTIME, Kind.PLANNED_DOWNTIME)
_SIGNED = (Meaning.QUALITY, Meaning.INTERFERENCE, Meaning.RADIO, Meaning.UNKNOWN)


def infer_catalogue(
    names: Sequence[str],
    values: ArrayLike,
    period_seconds: int,
    corrections: Mapping[str, Mapping[str, Any]] | None = None,
) -> tuple[Kpi, ...]:
    """One KPI for each name, in order. `values` is (n, p), NaN where missing.

    A rate whose attempts are not reported gets a measure of traffic as its denominator. A KPI whose name says nothing
    is bad in both directions, whatever its values suggest. `corrections` gives fields of `Kpi` by name, and
    the other fields are inferred to suit them.
    """
    kpis = gather_evidence(names, values)
    kpis = [_recognise_rate(kpi, kpis) for kpi in kpis]
    kpis = [_recognise_traffic(kpi, kpis) for kpi in kpis]
    given = {name: (corrections or {}).get(name, {}) for name in names}
    kpis = [replace(kpi, meaning=_corrected(kpi, given[kpi.label])) for kpi in kpis]
    return tuple(_describe(kpi, kpis, period_seconds, given[kpi.label]) for kpi in kpis)


def gather_evidence(names: Sequence[str], values: ArrayLike) -> list[Evidence]:
    table = np.asarray(values)
    if table.ndim != 2 or table.shape[1] != len(names):
        raise ValueError(f"Expected values of shape (n, {len(names)}), a column for each name, got {table.shape}")
    rows = min(_SAMPLE_ROWS, _SAMPLE_VALUES // max(len(names), 1))
    if len(table) > rows:
        table = table[np.sort(np.random.default_rng(0).choice(len(table), rows, replace=False))]
    kpis = []
    for label, raw in zip(names, table.T, strict=True):
        name, column = read_name(label), Column(np.where(np.isfinite(raw), raw, np.nan).astype(np.float64))
        kpis.append(Evidence(label, name, column, _checked(name, column)))
    return kpis


def _checked(name: Name, column: Column) -> Meaning:
    """The name's meaning, unless the values contradict it."""
    meaning = name.meaning
    if meaning not in _SIGNED and column.quantile(0.25) < 0:
        meaning = Meaning.UNKNOWN
    if meaning is Meaning.UNKNOWN and column.looks_like_dbm:
        return Meaning.RADIO
    if meaning in (Meaning.DOWNTIME, Meaning.PLANNED_DOWNTIME) and column.quantile(0.1) > 0:
        # Cells are not down in nine periods of ten. This is micro-sleep or energy saved, and must excuse no fault.
        return Meaning.DETAIL
    fractional = not column.is_count and column.quantile(0.99) <= 110
    if meaning is Meaning.SUCCESSES and (column.ceiling or (fractional and column.quantile(0.25) >= 80)):
        return Meaning.SUCCESS_RATE
    if meaning is Meaning.FAILURES and fractional:
        return Meaning.FAILURE_RATE
    if meaning is Meaning.SUCCESS_RATE and column.quantile(0.5) > 110:
        return Meaning.UNKNOWN
    if meaning is Meaning.FAILURE_RATE and column.quantile(0.25) >= 80 and column.quantile(0.99) <= 100:
        return Meaning.UNKNOWN
    if name.says("retainability") and not _mostly_succeeds(column):
        # Some vendors give the share of sessions kept under this name, and others the share lost.
        return Meaning.FAILURE_RATE
    return meaning


def _recognise_rate(kpi: Evidence, others: Sequence[Evidence]) -> Evidence:
    if kpi.meaning is not Meaning.UNKNOWN or kpi.column.is_count:
        return kpi
    proof = proven_denominator(kpi, others)
    if kpi.column.ceiling or (proof and kpi.column.quantile(0.5) > proof[1] / 2):
        return replace(kpi, meaning=Meaning.SUCCESS_RATE)
    return replace(kpi, meaning=Meaning.FAILURE_RATE) if proof else kpi


def _recognise_traffic(kpi: Evidence, others: Sequence[Evidence]) -> Evidence:
    """What rises and falls with a known measure of traffic, or with two other candidates, is one itself."""
    if kpi.meaning is not Meaning.UNKNOWN or not kpi.column.could_be_traffic:
        return kpi
    votes = 0
    for other in others:
        known = other.meaning in _BUSYNESS
        candidate = other is not kpi and other.meaning is Meaning.UNKNOWN and other.column.could_be_traffic
        if (known or candidate) and kpi.column.moves_with(other.column) >= _MOVES_WITH_TRAFFIC:
            votes += 2 if known else 1
        if votes >= 2:
            events = kpi.column.is_count and kpi.column.typical < _MOST_ATTEMPTS
            return replace(kpi, meaning=Meaning.ATTEMPTS if events else Meaning.TRAFFIC)
    return kpi


def _corrected(kpi: Evidence, given: Mapping[str, Any]) -> Meaning:
    """The meaning that best suits the given kind, topic and direction."""
    kind, topic, bad = given.get("kind"), given.get("topic"), given.get("bad")
    if kind is None and "denominator" in given and kpi.meaning is Meaning.UNKNOWN and _could_be_share(kpi.column):
        kind = Kind.RATE
    if kind is None and topic is None:
        return kpi.meaning
    likeliest = (kpi.meaning, Meaning.UNKNOWN, *(_RATES if _mostly_succeeds(kpi.column) else _RATES[::-1]), *_TRAITS)
    return max(
        likeliest,
        key=lambda meaning: (
            _TRAITS[meaning][0] == kind and (kind != Kind.COUNT or topic is not None),
            _TRAITS[meaning][1] == topic,
            _TRAITS[meaning][2] == bad and meaning in _RATES and kind == Kind.RATE,
        ),
    )


def _could_be_share(column: Column) -> bool:
    return (
        not column.is_count and column.seen[0] >= 0 and column.quantile(0.99) <= (1.1 if column.typical <= 1 else 110)
    )


def _mostly_succeeds(column: Column) -> bool:
    return column.quantile(0.5) > (0.5 if column.quantile(0.99) <= 1.1 else 50)


def _describe(kpi: Evidence, others: Sequence[Evidence], period: int, given: Mapping[str, Any]) -> Kpi:
    kind, topic, bad = _TRAITS[kpi.meaning]
    if kpi.name.meaning is Meaning.UNKNOWN and kind not in _SERVICE_KINDS:
        bad = Direction.BOTH
    if kpi.meaning is Meaning.UNKNOWN and kpi.column.is_count and np.ptp(kpi.column.seen) > 0:
        kind = Kind.COUNT

    full, denominator = full_scale(kpi, others, period), None
    if kpi.meaning in _RATES:
        denominator, full = proven_denominator(kpi, others) or (None, full)
    if kpi.meaning in (*_RATES, Meaning.FAILURES):
        denominator = denominator or named_denominator(kpi, others)
    if kpi.meaning in _RATES:
        denominator = denominator or stand_in(others)
    attempts = denominator.label if denominator else None
    full = given.get("full_scale", full)
    return Kpi(
        name=kpi.label,
        kind=Kind(given.get("kind", kind)),
        bad=Direction(given.get("bad", bad)),
        least_change=given.get("least_change") or least_change(kpi, full),
        topic=Topic(given.get("topic", topic)),
        full_scale=full,
        denominator=given.get("denominator", attempts) if kpi.meaning in (*_RATES, Meaning.FAILURES) else None,
    )
