"""Where each KPI of a cell usually lies, by time of day and type of day. Arrays have the axes of a cube."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cellwatch_models.detector.profiling.cube import (
    SAMPLES,
    by_part_of_day,
    filled,
    median,
    nan_if_zero,
    smoothed,
    total,
    typical,
)
from cellwatch_models.detector.roles import Flags, Floats
from cellwatch_models.detector.tuning import Tuning

_HUBER = 2.0
_TINY = 1e-6


@dataclass(frozen=True, slots=True)
class Centres:
    by_slot: Floats
    weekend: Floats
    """By hour, what a weekend day adds."""
    residuals: Floats
    """Of each value from a centre fitted without its day. Residuals in sample would understate the spread."""
    spread: Floats


def fit_centres(y: Floats, floor: Floats, shape: Floats, weekend: Flags, tuning: Tuning) -> Centres:
    """`floor` is the least spread, `shape` the network's by slot, and `weekend` marks days."""
    c, p, _, repeats, slots = y.shape
    by_hour = np.zeros((c, p, 1, 1, 24), np.float32)
    weekend = weekend if not weekend.all() else ~weekend
    prior = shape + filled(typical(y - shape))
    start = filled(_median_by_slot(y[:, :, ~weekend]), prior)
    residuals = y - start
    spread = np.maximum(1.48 * filled(typical(np.abs(residuals))), floor)
    if weekend.any():
        by_hour = _weekend_effect(residuals[:, :, weekend], spread, int((~weekend).sum()), tuning.weekend_doubt)
        residuals[:, :, weekend] -= by_hour @ _between_hours(slots)

    weights = np.fmax(_HUBER * spread / np.maximum(np.abs(residuals), _HUBER * spread), 0)
    pulls = np.fmin(np.fmax(residuals, -_HUBER * spread), _HUBER * spread) * (weights > 0)
    recency = 0.5 ** (np.arange(y.shape[2], 0, -1, dtype=np.float32)[:, None, None] / tuning.half_life_days)
    recency /= recency.mean()
    weights *= recency
    pulls *= recency
    weight, pull = total(weights, SAMPLES), total(pulls, SAMPLES)

    # Empirical Bayes: the network's shape counts for more, the less the cell's own can be told from it.
    noise = spread**2 * repeats / np.maximum(weight, 0.5)
    seen = weight > 0
    apart = total(((start - prior) ** 2 - noise) * seen) / np.maximum(total(seen), 1)
    prior_weight = np.clip(spread**2 / np.maximum(apart, _TINY * spread**2), 0.01, 4) * repeats
    # A slot far from the network's, such as a daily spike, is the cell's own.
    prior_weight = np.maximum(prior_weight / (1 + (start - prior) ** 2 / (16 * spread**2)), 0.01)
    weight, pull = weight + prior_weight, pull + prior_weight * (prior - start)

    centre = start + pull / weight
    bump = centre - smoothed(centre, 1.0)
    centre -= tuning.smoothing * bump * noise / (noise + bump**2 / 6)
    if repeats > 1:
        weights, pulls = total(weights, (3,)), total(pulls, (3,))
    residuals -= (pull - pulls) / np.maximum(weight - weights, 0.005)
    return Centres(centre, by_hour, residuals, np.maximum(1.48 * filled(typical(np.abs(residuals))), floor))


def _median_by_slot(y: Floats) -> Floats:
    c, p, *_, slots = y.shape
    return median(y.reshape(c, p, -1, slots).swapaxes(-1, -2).copy())[:, :, None, None, :]


def _weekend_effect(residuals: Floats, spread: Floats, other_days: int, doubt: float) -> Floats:
    """The median weekend day's difference by hour, shrunk to nothing where it could be chance."""
    seen = residuals == residuals
    sums, counts = (by_part_of_day(total(part, (3,)), 24) for part in (filled(residuals), seen))
    by_day = sums / nan_if_zero(counts)
    effect = filled(_median_by_slot(by_day))
    noise = doubt * spread**2 * (1 / np.maximum(total(counts > 0, SAMPLES), 1) + 1 / other_days)
    local = smoothed(smoothed(effect**2))
    power = (local + (effect**2).mean(axis=-1, keepdims=True)) / 2
    believed: Floats = effect * np.maximum(1 - noise / np.maximum(power, _TINY * noise), 0)
    return believed


@cache
def _between_hours(slots: int) -> Floats:
    """(24, slots): the weights that interpolate from the middle of each hour to the middle of each slot."""
    middles = (np.arange(slots) + 0.5) * 24 / slots
    return np.array([np.interp(middles, np.arange(24) + 0.5, unit, period=24) for unit in np.eye(24)], np.float32)
