"""A KPI's full scale, and the least change in it that matters."""

from collections.abc import Sequence

from cellwatch_models.detector.catalogue.denominators import Evidence
from cellwatch_models.detector.catalogue.names import Meaning

_LEAST_SHARE_OF_FULL_SCALE = {
    Meaning.SUCCESS_RATE: 0.002,
    Meaning.FAILURE_RATE: 0.0005,
    Meaning.RADIO_ERRORS: 0.002,
    Meaning.LOAD: 0.001,
    Meaning.AVAILABILITY: 0.01,
    Meaning.DOWNTIME: 0.01,
    Meaning.PLANNED_DOWNTIME: 0.01,
}
_LEAST_DECIBELS = 0.5


def full_scale(kpi: Evidence, others: Sequence[Evidence], period: int) -> float | None:
    column = kpi.column
    match kpi.meaning:
        case Meaning.SUCCESS_RATE:
            return 1.0 if 0 < column.typical <= 1.5 else 100.0
        case Meaning.AVAILABILITY:
            # Most cells are up most of the time, be the unit percent, seconds or samples.
            usual = column.quantile(0.9)
            return next((full for full in (1.0, 100.0, float(period)) if 0.95 <= usual / full <= 1.02), usual or 100.0)
        case Meaning.DOWNTIME | Meaning.PLANNED_DOWNTIME:
            return _whole_period(kpi, others, period)
        case Meaning.FAILURE_RATE | Meaning.RADIO_ERRORS if column.quantile(0.99) <= 110:
            return _small_share_scale(kpi, others, period)
        case Meaning.FAILURE_RATE:
            return 1e6
        case Meaning.LOAD if column.seen[-1] <= 1 and column.typical > 0:
            return 1.0
        case Meaning.LOAD if kpi.name.is_share and column.quantile(0.99) <= 110:
            return 100.0
    return None


def least_change(kpi: Evidence, full: float | None) -> float:
    column = kpi.column
    if full and kpi.meaning in _LEAST_SHARE_OF_FULL_SCALE:
        return full * _LEAST_SHARE_OF_FULL_SCALE[kpi.meaning]
    if column.looks_like_dbm or kpi.name.says(r"dbm?|sinr|snr|rsrq"):
        return _LEAST_DECIBELS
    least = 0.01 * (column.typical or 1.0)
    spread = column.quantile(0.9) - column.quantile(0.1)
    if kpi.meaning is Meaning.UNKNOWN and spread > 0:
        # Its zero may be arbitrary, as a temperature's is, and then its size says nothing.
        least = min(least, 0.05 * spread)
    if kpi.meaning in (Meaning.ATTEMPTS, Meaning.SUCCESSES, Meaning.FAILURES):
        return 1.0 if column.is_count else least
    return max(float(f"{least:.2g}"), 1.0 if column.is_count else 0.0)


def _small_share_scale(kpi: Evidence, others: Sequence[Evidence], period: int) -> float:
    """A failure rate of 0.4 may be 0.4% or 40%. An export usually writes all its rates one way."""
    if kpi.column.seen[-1] > 1:
        return 100.0
    for other in others:
        if other.meaning is Meaning.SUCCESS_RATE and other.column.typical > 0:
            return full_scale(other, (), period) or 100.0
    if kpi.meaning is Meaning.RADIO_ERRORS:
        return 1.0
    return 100.0 if kpi.name.is_percentage or kpi.column.quantile(0.5) > 0.05 else 1.0


def _whole_period(kpi: Evidence, others: Sequence[Evidence], period: int) -> float:
    """What a downtime reads when the cell was down throughout. History may hold nothing but zeros."""
    alike = [
        other.column for other in others if other.name.words.rstrip("0123456789") == kpi.name.words.rstrip("0123456789")
    ]
    top = max(column.seen[-1] for column in (kpi.column, *alike))
    timed = kpi.name.says(r"\w*time|dur|duration|s|secs?|seconds")
    if kpi.name.says(r"mins?|minutes") and top <= period / 60:
        return period / 60
    if kpi.name.says(r"ms") or top > 10 * period:
        return period * 1000.0
    if kpi.name.is_percentage and top != 1 and top <= 100:
        return 100.0
    if 0 < top <= 1 and not (timed and kpi.column.is_count):
        return 1.0
    if kpi.name.is_share and top <= 100:
        return 100.0
    if kpi.name.says(r"samples") and top <= period / 10:
        return period / 10
    return float(period)
