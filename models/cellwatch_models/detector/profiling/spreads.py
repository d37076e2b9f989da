"""How far a cell's KPIs usually stray from their centres. Arrays have the axes of a cube."""

import numpy as np

from cellwatch_models.detector.profiles import LEAST_TRAFFIC_SPREAD, SPREAD_PARTS
from cellwatch_models.detector.profiling.centres import Centres
from cellwatch_models.detector.profiling.cube import SAMPLES, by_part_of_day, filled, smoothed, total, typical
from cellwatch_models.detector.roles import Floats
from cellwatch_models.detector.tuning import Tuning


def fit_slope(centres: Centres, traffic: Floats) -> Floats:
    """Of each KPI's residuals on the common traffic's."""
    usual = np.maximum(1.48 * filled(typical(np.abs(traffic))), LEAST_TRAFFIC_SPREAD / 4)
    weighted = filled(traffic / np.maximum((traffic / (3 * usual)) ** 2, 1))
    # One wild value of a KPI must not tilt it.
    bound = centres.spread * (4 + np.abs(filled(traffic)) / usual)
    bounded = np.clip(centres.residuals, -bound, bound)
    moved = np.einsum("cjdrs,cdrs->cj", filled(bounded), weighted[:, 0])
    whole = np.einsum("cjdrs,cdrs->cj", (bounded == bounded).astype(np.float32), (weighted * filled(traffic))[:, 0])
    slope: Floats = (moved / np.maximum(whole, 1e-9))[..., None, None, None]
    return slope


def fit_spread(left: Floats, floor: Floats, failures: Floats, tuning: Tuning) -> tuple[Floats, Floats]:
    """A clipped root mean square, and its factor by time of day."""
    squares = left * left
    seen = total(squares == squares, SAMPLES)
    spread = np.maximum(1.48 * np.sqrt(filled(typical(squares))), floor)
    squares = np.fmax(squares, 0)
    for _ in range(2):
        spread = np.sqrt(total(np.minimum(squares, 9 * spread**2)) / np.maximum(total(seen), 1))
        spread = np.maximum(spread, floor)
    sums = total(np.minimum(squares, 16 * spread**2), SAMPLES) / spread**2
    per_hour = left.shape[3] * left.shape[4] / 24
    sums, seen = (smoothed(by_part_of_day(part, SPREAD_PARTS), 0.25) / (2 * per_hour) for part in (sums, seen))
    shape = np.sqrt((sums + tuning.hourly_prior) / (seen + tuning.hourly_prior))
    return spread, np.maximum(shape, floor / spread * failures)


def fit_traffic_spread(traffic: Floats, centres: Centres, weights: Floats, tuning: Tuning) -> Floats:
    """By side and hour. It is hardly clipped: a cell that often loses its traffic must not alarm each time."""
    per_hour = traffic.shape[3] * traffic.shape[4] / 24
    squares, seen = filled(traffic * traffic), traffic == traffic
    usual = np.maximum(2.2 * filled(typical(traffic * traffic)), LEAST_TRAFFIC_SPREAD**2)
    sides = np.concatenate([traffic < 0, traffic > 0], axis=1)
    shares = (tuning.own_side * sides + (1 - tuning.own_side) / 2 * seen).astype(np.float32)
    for clip in (9, 9, 36):
        usual = total(shares * np.minimum(squares, clip * usual)) / np.maximum(total(shares), 1)
        usual = np.maximum(usual, LEAST_TRAFFIC_SPREAD**2)
    sums, counts = (
        smoothed(by_part_of_day(total(part, SAMPLES), 24)) / per_hour
        for part in (shares * np.minimum(squares, 36 * usual), shares)
    )
    prior = 0.4 * tuning.hourly_prior
    spread: Floats = np.maximum(np.sqrt((sums + prior * usual) / (counts + prior)), LEAST_TRAFFIC_SPREAD)[:, :, 0, 0]
    return np.asarray(np.hypot(spread, tuning.timing * _steepness(centres, weights)), np.float32)


def _steepness(centres: Centres, weights: Floats) -> Floats:
    """(cells, 2, 24): how far below and above its own traffic lies that of the hour before or after."""
    by_slot = np.einsum("cjs,j->cs", centres.by_slot[:, :, 0, 0], weights)
    by_hour = by_slot.reshape(len(by_slot), 24, -1).mean(axis=2)
    steps = np.stack([np.roll(by_hour, shift, axis=1) - by_hour for shift in (-1, 1)])
    steepness: Floats = np.maximum(np.stack([-steps.min(axis=0), steps.max(axis=0)], axis=1), 0)
    return steepness
