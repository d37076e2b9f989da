"""Turns a statistic into a surprise: minus the logarithm of how often healthy records at that hour exceed it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cellwatch_models.detector.compiling import compiled
from cellwatch_models.detector.profiling.cube import smoothed
from cellwatch_models.detector.roles import Doubles, Integers

_TAIL = 0.1
_AT_TAIL = -math.log(_TAIL)
_HOURLY_PRIOR = 200
"""The records' worth of weight that the whole day has in one hour's fit."""


class Tail(NamedTuple):
    """A generalised Pareto tail for each hour, over a statistic that is first made alike for any number of KPIs."""

    centre: Doubles
    """By the number of KPIs observed."""
    unit: Doubles
    start: Doubles
    """By hour."""
    scale: Doubles
    shape: float

    def statistic_at(self, surprise: float) -> Doubles:
        excess = math.expm1(min(self.shape * (surprise - _AT_TAIL), 50)) / self.shape
        statistic: Doubles = (self.start + excess * self.scale) * self.unit[-1] + self.centre[-1]
        return statistic


@compiled
def as_if_complete(tail: Tail, statistic: float, count: int) -> float:
    """What is as rare with every KPI as `statistic` is with `count` of them. Else alarms would follow missingness."""
    return float((statistic - tail.centre[count]) / tail.unit[count] * tail.unit[-1] + tail.centre[-1])


@compiled
def surprise_of(tail: Tail, statistic: float, hour: int) -> float:
    excess = float(((statistic - tail.centre[-1]) / tail.unit[-1] - tail.start[hour]) / tail.scale[hour])
    # Below the tail it falls smoothly towards 0, and still ranks records.
    if excess < 0:
        return _AT_TAIL * math.exp(excess / _AT_TAIL)
    return _AT_TAIL + math.log(1 + tail.shape * excess) / tail.shape


def fit_tail(
    statistic: Doubles, counts: Integers, hours: Integers, thinned: Callable[[int], Doubles], most: int
) -> Tail:
    """`thinned(m)` gives the statistic of a sample of the records with all but m of their KPIs left out."""
    grid = np.unique(np.rint(np.geomspace(1, most, 7)).astype(int))
    grid = np.unique(np.append(grid, [max(3 * most // 4, 1), max(most - 2, 1)]))
    fits = np.array([_start_and_scale(thinned(count)) for count in grid])
    centre, unit = (np.interp(np.arange(most + 1), grid, column) for column in fits.T)
    # A log-likelihood is in nats. Whatever the history, a nat is not more than a nat's worth of surprise.
    unit = np.maximum(unit, 1.0)
    told = counts > 0
    alike, hours = ((statistic - centre[counts]) / unit[counts])[told], hours[told]
    if not len(alike):
        return Tail(centre, unit, np.zeros(24), np.ones(24), 0.1)
    overall = _start_and_scale(alike)
    by_hour = np.array([_start_and_scale(alike[hours == hour]) for hour in range(24)]).T
    records = np.bincount(hours, minlength=24).astype(np.float32)
    start, scale = (
        (smoothed(records * own) + prior * whole) / (smoothed(records) + prior)
        for own, whole, prior in zip(by_hour, overall, (_HOURLY_PRIOR, 5 * _HOURLY_PRIOR), strict=True)
    )
    scale = np.maximum(scale, 1 / unit[-1])
    excess = (alike - start[hours]) / scale[hours]
    excess = excess[excess > 0]
    # Quantiles, since history holds faults: the 90th lies (10^ξ − 1) / (2^ξ − 1) times as far out as the median.
    shapes = np.linspace(0.05, 0.3, 26)
    ratio = np.quantile(excess, 0.9) / np.median(excess) if len(excess) >= 100 else 3.8
    shape = float(np.interp(ratio, (10**shapes - 1) / (2**shapes - 1), shapes))
    return Tail(centre, unit, start, scale, shape)


def _start_and_scale(statistic: Doubles) -> tuple[float, float]:
    if not len(statistic):
        return 0.0, 1.0
    start, further = np.quantile(statistic, [1 - _TAIL, 1 - _TAIL / 3])
    return float(start), float((further - start) / math.log(3))
