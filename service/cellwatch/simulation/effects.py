"""What each kind of fault does to the KPIs of the records that it hits."""

import re
from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from cellwatch.simulation.layout import Floats
from cellwatch_models.detector.kpi import Direction, Kind, Kpi, Topic


class FaultKind(StrEnum):
    SLEEPING = "sleeping"
    TRAFFIC_LOSS = "traffic_loss"
    SURGE = "surge"
    ACCESS = "access"
    DROPS = "drops"
    INTERFERENCE = "interference"
    WRONG_HOUR = "wrong_hour"
    SWAPPED = "swapped"
    OUTAGE = "outage"
    SILENT = "silent"


_DEMAND = (Topic.USERS, Topic.TRAFFIC, Topic.LOAD, Topic.ATTEMPTS)
_STATUS = (Kind.AVAILABILITY, Kind.DOWNTIME, Kind.PLANNED_DOWNTIME)
# The catalogue puts every kind of failure under one topic, so their names tell them apart.
_DROP = re.compile(r"drop|abnorm|retain|dcr|cdr|掉", re.IGNORECASE)
_SETUP = re.compile(r"rrc|rab|drb|setup|estab|access|cssr|rach|接通|建立", re.IGNORECASE)
# Stands in where a network counts no attempts: a cell with ten users makes about this many.
_ATTEMPTS_PER_HOUR = 2400


def targets(kind: FaultKind, kpis: Sequence[Kpi]) -> list[Kpi]:
    """The KPIs that this kind of fault changes. With none, the network cannot express it."""
    measured = [kpi for kpi in kpis if kpi.kind not in _STATUS]
    demand = [kpi for kpi in measured if kpi.topic in _DEMAND]
    failures = [kpi for kpi in measured if kpi.topic is Topic.FAILURES]
    match kind:
        case FaultKind.SLEEPING:
            return [kpi for kpi in measured if kpi.topic is not Topic.OTHER or kpi.kind is Kind.RATE] if demand else []
        case FaultKind.TRAFFIC_LOSS | FaultKind.SURGE:
            return demand + [kpi for kpi in failures if kpi.kind is Kind.COUNT] if demand else []
        case FaultKind.ACCESS:
            return [kpi for kpi in failures if _SETUP.search(kpi.name) and not _DROP.search(kpi.name)]
        case FaultKind.DROPS:
            return [kpi for kpi in failures if _DROP.search(kpi.name)]
        case FaultKind.INTERFERENCE:
            return [kpi for kpi in measured if kpi.topic is Topic.THROUGHPUT or _is_cqi(kpi)]
        case FaultKind.OUTAGE:
            status = [kpi for kpi in kpis if kpi.kind in (Kind.AVAILABILITY, Kind.DOWNTIME)]
            return status + measured if status else []
        case FaultKind.WRONG_HOUR | FaultKind.SWAPPED | FaultKind.SILENT:
            return list(kpis)


def distort(
    kind: FaultKind,
    kpis: Sequence[Kpi],
    values: dict[str, Floats],
    strength: Floats,
    period: int,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """New values for the fault's targets. `strength` is 0 for the mildest fault of the kind and 1 for the worst."""

    def between(mildest: float, worst: float) -> Floats:
        return mildest + (worst - mildest) * strength

    def new(kpi: Kpi) -> Floats:
        old = values[kpi.name]
        match kind:
            case FaultKind.SLEEPING:
                return np.full_like(old, 0 if kpi.topic in _DEMAND or kpi.kind is Kind.COUNT else np.nan)
            case FaultKind.OUTAGE:
                down = {Kind.AVAILABILITY: 0, Kind.DOWNTIME: kpi.full_scale or period}
                return np.full_like(old, down.get(kpi.kind, np.nan))
            case FaultKind.TRAFFIC_LOSS:
                return _scaled(kpi, old, between(0.4, 0.1))
            case FaultKind.SURGE:
                return _scaled(kpi, old, between(2.5, 5))
            case FaultKind.ACCESS:
                return _failing(kpi, old, _attempts(kpi, kpis, values, period), between(0.01, 0.08), rng)
            case FaultKind.DROPS:
                return _failing(kpi, old, _attempts(kpi, kpis, values, period), between(0.003, 0.03), rng)
            case FaultKind.INTERFERENCE:
                return np.maximum(old - between(1.5, 3.5), 0) if _is_cqi(kpi) else old * between(0.7, 0.3)
            case _:
                raise ValueError(f"A {kind} fault replaces or removes whole records")

    return {kpi.name: new(kpi) for kpi in targets(kind, kpis)}


def _is_cqi(kpi: Kpi) -> bool:
    return "cqi" in kpi.name.lower() and kpi.kind is Kind.GAUGE


def _scaled(kpi: Kpi, old: Floats, factor: Floats) -> Floats:
    # Whole numbers stay whole, or the fraction alone would give the fault away.
    scaled = np.where(old == old.round(), (old * factor).round(), old * factor)
    return np.minimum(scaled, np.maximum(old, kpi.full_scale)) if kpi.full_scale else scaled


def _attempts(kpi: Kpi, kpis: Sequence[Kpi], values: dict[str, Floats], period: int) -> Floats:
    # A denominator may be a stand-in, such as a volume, that counts no attempts.
    if counts := [other.name for other in kpis if other.topic is Topic.ATTEMPTS]:
        return np.maximum(np.nan_to_num(values[kpi.denominator if kpi.denominator in counts else counts[0]]), 0)
    return np.full_like(values[kpi.name], _ATTEMPTS_PER_HOUR * period / 3600)


def _failing(kpi: Kpi, old: Floats, attempts: Floats, share: Floats, rng: np.random.Generator) -> Floats:
    """Each attempt that had succeeded now fails with probability `share`."""
    counts_successes = kpi.bad is not Direction.UP and not _DROP.search(kpi.name)
    per_attempt = 1.0 if kpi.kind is Kind.COUNT else (kpi.full_scale or 100) / np.maximum(attempts, 1)
    counted = np.nan_to_num(old / per_attempt)
    successes = np.clip(counted if counts_successes else attempts - counted, 0, attempts)
    change = rng.binomial(successes.round().astype(np.int64), share) * per_attempt
    return np.maximum(old - change, 0) if counts_successes else old + change
