"""How each KPI is measured against its profile, and what it says of the cell's service."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector.kpi import Direction, Kind, Kpi, Topic
from cellwatch_models.detector.rows import Rows

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]

PLAIN, ROOTED, FAILURES, UNSCORED = range(4)
"""The forms. Plain is (x − level) / least change. Rooted is (x / level + OFFSET)^¼, which evens out skewed amounts as
a logarithm does and still has room for zero. Failures are judged as counts, given the attempts behind them."""
OFFSET = 0.1
ANSCOMBE = 3 / 8
"""With this added, twice the root of a count has a spread of about 1."""
LARGEST = 1e18

_CARRIED = (Topic.USERS, Topic.TRAFFIC)
_DEMAND = (*_CARRIED, Topic.ATTEMPTS, Topic.LOAD)
_STATUS = (Kind.AVAILABILITY, Kind.DOWNTIME, Kind.PLANNED_DOWNTIME)


class Roles(NamedTuple):
    """Each array has an entry per KPI."""

    form: Integers
    origin: Doubles
    unit: Doubles
    """`origin + unit * x` is a rate's share of failures, a status KPI's share of lost time, and otherwise x."""
    least: Doubles
    """The least change that matters, on that scale."""
    bad: Doubles
    """1 if higher is worse on that scale, −1 if lower is, and 0 for both."""
    lowest: Doubles
    highest: Doubles
    """What the KPI can be at all, in its own units, as far as history bears that out."""
    attempts: Integers
    """The KPI to which the attempts behind its failures are proportional, or −1."""
    attempts_factor: Doubles
    per_attempt: Flags
    """It counts failures, and is to be divided by its attempts."""
    demand: Flags
    """It rises and falls with traffic."""
    carried: Flags
    """The cell carries no traffic when all of these are zero."""
    load: Flags
    quality: Flags
    """A throughput or a measure of the radio, with a bad side."""
    needs_users: Flags
    """It can only be measured while the cell has users."""
    down: Flags
    planned: Flags


def assign_roles(kpis: Sequence[Kpi], rows: Rows) -> Roles:
    names = [kpi.name for kpi in kpis]
    values = rows.values[:50_000]
    ranges = [_quantiles(column, (0, 0.01, 0.5, 0.99, 1)) for column in rows.values[:: len(rows) // 20_000 + 1].T]
    form = np.array([_form(kpi, *quantiles[:4]) for kpi, quantiles in zip(kpis, ranges, strict=True)])
    scales = [_scale(kpi, quantiles[2]) for kpi, quantiles in zip(kpis, ranges, strict=True)]
    origin, unit, bad = (np.array(column, np.float64) for column in zip(*scales, strict=True))
    least = np.maximum(np.abs(unit) * [kpi.least_change for kpi in kpis], 1e-12)
    attempts = np.array([names.index(k.denominator) if k.denominator in names else -1 for k in kpis])
    attempts[form != FAILURES] = -1
    per_attempt = (attempts >= 0) & [kpi.kind is not Kind.RATE for kpi in kpis]
    factor = np.ones(len(kpis))
    for j in np.flatnonzero(form == FAILURES).tolist():
        counted = attempts[j] >= 0 and kpis[attempts[j]].topic is Topic.ATTEMPTS
        behind = np.clip(values[:, attempts[j]], 0, LARGEST) if attempts[j] >= 0 else np.ones_like(values[:, j])
        if per_attempt[j]:
            least[j] = min(least[j] / max(ranges[attempts[j]][2], 1), 0.002)
        elif kpis[j].kind is Kind.RATE:
            factor[j] = max(_attempts_factor(origin[j] + unit[j] * values[:, j], behind, least[j]), counted)

    least_seen, most_seen = np.array(ranges)[:, [0, -1]].T
    full = np.array([kpi.full_scale or np.inf for kpi in kpis], np.float64)
    lowest = np.where((least_seen >= 0) | (form == ROOTED) | (form == FAILURES), 0, -np.inf)
    highest = np.where(most_seen <= full, full, np.inf)

    def having(*topics: Topic) -> Flags:
        return np.array([kpi.topic in topics and its == ROOTED for kpi, its in zip(kpis, form, strict=True)])

    carried = next((found for found in (having(*_CARRIED), having(Topic.ATTEMPTS)) if found.any()), having(Topic.LOAD))
    needs_users = [
        kpi.kind is Kind.RATE
        or kpi.topic in (Topic.THROUGHPUT, Topic.ATTEMPTS, Topic.FAILURES)
        or (kpi.topic is Topic.RADIO and kpi.bad is Direction.DOWN)
        for kpi in kpis
    ]
    return Roles(
        form, origin, unit, least, bad, lowest, highest, attempts, factor, per_attempt,
        demand=having(*_DEMAND),
        carried=carried,
        load=having(Topic.LOAD) & ~carried,
        quality=np.array([kpi.topic in (Topic.THROUGHPUT, Topic.RADIO) for kpi in kpis]) & (bad != 0),
        needs_users=np.array(needs_users) & ~carried,
        down=np.array([kpi.kind in (Kind.AVAILABILITY, Kind.DOWNTIME) for kpi in kpis]),
        planned=np.array([kpi.kind is Kind.PLANNED_DOWNTIME for kpi in kpis]),
    )  # fmt: skip


def _quantiles(column: Floats, quantiles: Sequence[float]) -> Doubles:
    seen = column[np.isfinite(column)].astype(np.float64)
    return np.quantile(seen, quantiles) if len(seen) else np.zeros(len(quantiles))


def _form(kpi: Kpi, lowest: float, low: float, median: float, high: float) -> int:
    if kpi.kind in _STATUS:
        return UNSCORED if kpi.kind is Kind.PLANNED_DOWNTIME else PLAIN
    if kpi.kind is Kind.RATE or (kpi.kind is Kind.COUNT and kpi.topic is Topic.FAILURES):
        return FAILURES
    if kpi.kind is not Kind.GAUGE or kpi.topic in (*_DEMAND, Topic.THROUGHPUT):
        return ROOTED if low >= 0 else PLAIN
    return ROOTED if lowest >= 0 and high - median > 2 * (median - low) else PLAIN


def _scale(kpi: Kpi, median: float) -> tuple[float, float, float]:
    """The KPI's origin, unit and bad direction."""
    bad = {Direction.UP: 1.0, Direction.DOWN: -1.0, Direction.BOTH: 0.0}[kpi.bad]
    if kpi.kind is not Kind.RATE and kpi.kind not in _STATUS:
        return 0.0, 1.0, bad
    full = kpi.full_scale or (1.0 if 0 < median <= 1.5 else 100.0)
    successes = kpi.kind is Kind.AVAILABILITY or (kpi.kind is Kind.RATE and (bad < 0 if bad else median > full / 2))
    return (1.0, -1 / full, abs(bad)) if successes else (0.0, 1 / full, abs(bad))


def _attempts_factor(shares: Doubles, behind: Floats, least: float) -> float:
    """The attempts per unit of `behind` at which chance alone explains the changes from one record to the next."""
    usable = np.isfinite(shares) & (behind > 0)
    shares, behind = np.clip(shares[usable], 0, 1), behind[usable].astype(np.float64)
    if len(shares) < 2:
        return 1.0
    steps = np.diff(shares) ** 2 / (1 / behind[1:] + 1 / behind[:-1])
    share, noise = (float(np.minimum(x, np.quantile(x, 0.99)).mean()) for x in (shares, steps))
    # A rate that never moves gets enough attempts that one failure is its least change.
    return share / noise if share > 0 and noise > 0 else 1 / least / float(np.median(behind))
