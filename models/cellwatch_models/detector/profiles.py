"""What is normal for each cell: its level, its shape over the day, its spread and its habits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector import habits
from cellwatch_models.detector.centres import Centres, fit_centres
from cellwatch_models.detector.cube import ALL_TIMES, SAMPLES, Cube, by_part_of_day, filled, smoothed, total, typical
from cellwatch_models.detector.roles import FAILURES, OFFSET, ROOTED, Doubles, Flags, Floats, Roles
from cellwatch_models.detector.tuning import Tuning

SPREAD_PARTS = 12
SPREAD_UNIT = 1 / 48
LOAD_STEPS = 12
"""Traffic against the cell's level is cut into this many steps, of a factor of two each, from 1/256."""
LOWEST_LOAD = 2.0**-8
LEAST_LEVEL = 0.5
"""In least changes: a level of zero would make any traffic infinitely much."""
LEAST_TRAFFIC_SPREAD = 0.012
"""About 5%. Traffic is never expected to hold steadier than that."""


class Profiles(NamedTuple):
    """The first axis is the cell. Shapes are stored as small integers, to be multiplied by `step`."""

    level: Floats
    """(cells, KPIs), NaN where the cell has yet to report enough of the KPI."""
    step: Floats
    shape: NDArray[np.int8]
    """(cells, slots, KPIs)"""
    weekend: NDArray[np.int8]
    """(cells, 24, KPIs): what a weekend day adds."""
    slope: Floats
    """(cells, KPIs): how far the KPI moves with the cell's common traffic residual."""
    spread: Floats
    """(cells, KPIs): of what is left after that."""
    spread_shape: NDArray[np.uint8]
    """(cells, SPREAD_PARTS, KPIs): the spread's factor by time of day, in SPREAD_UNIT."""
    traffic_spread: Floats
    """(cells, 2, 24): below the profile and above it."""
    habit: NDArray[np.uint8]
    """(cells, 2, 2, 24): of being idle and of being down, by type of day and hour."""
    least_load: Floats
    """(cells, load KPIs): what the cell uses even when idle, for its own signalling."""

    def take(self, cells: NDArray[np.int64] | slice) -> "Profiles":
        return Profiles._make(array[cells] for array in self)  # type: ignore[index]


def concatenate(parts: Sequence[Profiles]) -> Profiles:
    return Profiles._make(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


class Network(NamedTuple):
    """What the cells of a group have in common."""

    shape: Floats
    """(KPIs, slots)"""
    weights: Doubles
    """(KPIs,): each one's part in the common traffic residual."""
    load_noise: Floats
    """(LOAD_STEPS, KPIs): the spread's factor by the traffic that the cell carries."""
    weekend: Flags
    """(7,) From Monday."""
    hours_to_learn: float
    empty_share: float
    """Of records, those that have nothing on traffic, between two that have."""


class Fitted(NamedTuple):
    """A cube's profiles, and what they leave for the network to learn from."""

    profiles: Profiles
    centres: Centres
    standardised: Floats
    load_step: NDArray[np.intp]


def fit_profiles(cube: Cube, roles: Roles, network: Network, period: int, tuning: Tuning) -> Fitted:
    weekend = network.weekend[cube.weekdays]
    x, attempts = _on_own_scale(cube.values, roles)
    level = _level(x, roles)
    reported = (x == x).any(axis=1)
    out = _out_of_service(x, level, roles, reported)
    faulty = habits.outages(out[0] | out[1], reported) if (out[0] | out[1]).any() else out[0]
    if faulty.any():
        x = np.where(faulty[:, None], np.nan, x)
        level = _level(x, roles)
    habit = np.stack([habits.habit(flags & ~faulty, reported & ~faulty, weekend) for flags in out], axis=1)

    rooted, failures, least = roles.form == ROOTED, roles.form == FAILURES, _by_kpi(roles.least)
    y = np.empty_like(x)
    y[:, ~rooted] = (x[:, ~rooted] - level[:, ~rooted]) / least[:, ~rooted]
    y[:, ~rooted] = np.clip(y[:, ~rooted], -1e9, 1e9)
    relative = np.minimum(x[:, rooted] / level[:, rooted], 1e12)
    y[:, rooted] = np.sqrt(np.sqrt(relative + np.float32(OFFSET))) - 1
    floor = np.ones_like(level)
    floor[:, rooted] = np.maximum(np.sqrt(np.sqrt(1 + filled(least[:, rooted] / level[:, rooted], 1.0))) - 1, 1e-4)
    centres = fit_centres(y, 0.5 * floor, network.shape[:, None, None], weekend, tuning)

    weights = network.weights.astype(np.float32)
    traffic = _weighted_mean(centres.residuals[:, rooted], weights[rooted])
    slope = _slope(centres, traffic) * _by_kpi(~failures & ~roles.down)
    left = centres.residuals - slope * filled(traffic)
    usual = np.maximum(level[:, failures] + (y[:, failures] - centres.residuals[:, failures]) * least[:, failures], 0)
    left[:, failures] = 2 * (np.sqrt(x[:, failures] * attempts + 0.375) - np.sqrt(usual * attempts + 0.375))
    load = np.log2(filled(_weighted_mean(relative, weights[rooted]), 1.0) / LOWEST_LOAD + 1)
    load_step = np.minimum(load + 0.5, LOAD_STEPS - 1).astype(np.intp)[:, 0]
    left /= np.moveaxis(network.load_noise.T[:, load_step], 0, 1)
    left[:, ~roles.down] = np.where((out[0] & (load[:, 0] < 1) | out[1])[:, None], np.nan, left[:, ~roles.down])
    spread, spread_shape = _spread(left, np.where(_by_kpi(failures), 1, 0.1 * floor), failures, tuning)

    step = np.maximum(np.abs(centres.by_slot).max(-1, keepdims=True), np.abs(centres.weekend).max(-1, keepdims=True))
    step = np.maximum(step / 127, 1e-12)
    known = total(x == x) * period >= network.hours_to_learn * 3600 / 4
    known &= total(reported[:, None]) * period >= network.hours_to_learn * 3600
    lowest = np.fmin.reduce(x[:, roles.load], axis=ALL_TIMES)

    def flat(array: Floats) -> Floats:
        return np.ascontiguousarray(array[:, :, 0, 0].swapaxes(1, 2))

    profiles = Profiles(
        level=flat(np.where(known, level, np.nan))[:, 0],
        step=flat(step)[:, 0],
        shape=np.rint(flat(centres.by_slot / step)).astype(np.int8),
        weekend=np.rint(flat(centres.weekend / step)).astype(np.int8),
        slope=flat(slope)[:, 0],
        spread=flat(spread)[:, 0],
        spread_shape=np.rint(np.clip(flat(spread_shape) / SPREAD_UNIT, 1, 255)).astype(np.uint8),
        traffic_spread=np.hypot(_traffic_spread(traffic, tuning), tuning.timing * _steepness(centres, weights)),
        habit=habit,
        least_load=filled(lowest),
    )
    return Fitted(profiles, centres, left / spread, load_step)


def _by_kpi(values: Doubles | Flags) -> Floats:
    return values.astype(np.float32)[None, :, None, None, None]


def _on_own_scale(values: Floats, roles: Roles) -> tuple[Floats, Floats]:
    """The values as `Roles` describes them, and the attempts behind the KPIs that count failures."""
    x = values
    for j in np.flatnonzero(roles.unit != 1):
        x[:, j] = float(roles.origin[j]) + float(roles.unit[j]) * x[:, j]
    for j in np.flatnonzero((roles.form == ROOTED) | (roles.form == FAILURES)):
        np.maximum(x[:, j], 0, out=x[:, j])
    failures = np.flatnonzero(roles.form == FAILURES)
    attempts = np.ones_like(x[:, : len(failures)])
    for index, j in enumerate(failures):
        if roles.attempts[j] >= 0:
            behind = x[:, roles.attempts[j]]
            attempts[:, index] = np.where(behind > 0, behind, np.nan)
            x[:, j] = x[:, j] / attempts[:, index] if roles.per_attempt[j] else np.where(behind <= 0, np.nan, x[:, j])
        attempts[:, index] = np.minimum(attempts[:, index] * float(roles.attempts_factor[j]), 1e12)
    return x, attempts


def _level(x: Floats, roles: Roles) -> Floats:
    """The median, or for an amount the mean with wild values cut down."""
    level, rooted, least = typical(x), roles.form == ROOTED, _by_kpi(roles.least)
    amounts = x[:, rooted]
    count = np.maximum(total(amounts == amounts), 1)
    amounts, mean = np.fmax(amounts, 0), filled(level[:, rooted])
    for bound in (100, 8):
        mean = total(np.minimum(amounts, bound * np.maximum(mean, least[:, rooted]))) / count
    level[:, rooted] = np.where(np.isnan(level[:, rooted]), np.nan, np.maximum(mean, LEAST_LEVEL * least[:, rooted]))
    return level


def _out_of_service(x: Floats, level: Floats, roles: Roles, reported: Flags) -> tuple[Flags, Flags]:
    """Where the cell is idle, and where it is down."""
    carried = roles.carried
    enough = np.maximum(habits.IDLE_SHARE * level[:, carried], 3 * _by_kpi(roles.least[carried]))
    busy, quiet = (x[:, carried] >= enough).sum(axis=1), (x[:, carried] < enough).sum(axis=1)
    has_users = (np.abs(x[:, roles.needs_users]) > 0).any(axis=1)
    idle = np.where(busy + quiet > 0, 2 * busy < quiet, reported & ~has_users & carried.any())
    return idle, (x[:, roles.down] >= habits.DOWN_SHARE).any(axis=1)


def _weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Over the KPIs that are there."""
    values, weights = values[:, weights > 0], weights[weights > 0]
    sums, shares = (
        np.einsum("cj...,j->c...", part, weights) for part in (filled(values), (values == values).astype(np.float32))
    )
    mean: Floats = (sums / np.where(shares > 0, shares, np.nan))[:, None]
    return mean


def _slope(centres: Centres, traffic: Floats) -> Floats:
    usual = np.maximum(1.48 * filled(typical(np.abs(traffic))), LEAST_TRAFFIC_SPREAD / 4)
    weighted = filled(traffic / np.maximum((traffic / (3 * usual)) ** 2, 1))
    # One wild value of a KPI must not tilt it.
    bound = centres.spread * (4 + np.abs(filled(traffic)) / usual)
    bounded = np.clip(centres.residuals, -bound, bound)
    moved = np.einsum("cjdrs,cdrs->cj", filled(bounded), weighted[:, 0])
    whole = np.einsum("cjdrs,cdrs->cj", (bounded == bounded).astype(np.float32), (weighted * filled(traffic))[:, 0])
    slope: Floats = (moved / np.maximum(whole, 1e-9))[..., None, None, None]
    return slope


def _spread(left: Floats, floor: Floats, failures: Flags, tuning: Tuning) -> tuple[Floats, Floats]:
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
    return spread, np.maximum(shape, floor / spread * _by_kpi(failures))


def _traffic_spread(traffic: Floats, tuning: Tuning) -> Floats:
    """By side and hour. It is hardly clipped: a cell that often loses its traffic must not alarm each time."""
    per_hour = traffic.shape[3] * traffic.shape[4] / 24
    squares, seen = filled(traffic * traffic), traffic == traffic
    usual = np.maximum(2.2 * filled(typical(traffic * traffic)), LEAST_TRAFFIC_SPREAD**2)
    sides = np.concatenate([traffic < 0, traffic > 0], axis=1)
    weights = (tuning.own_side * sides + (1 - tuning.own_side) / 2 * seen).astype(np.float32)
    for clip in (9, 9, 36):
        usual = total(weights * np.minimum(squares, clip * usual)) / np.maximum(total(weights), 1)
        usual = np.maximum(usual, LEAST_TRAFFIC_SPREAD**2)
    sums, counts = (
        smoothed(by_part_of_day(total(part, SAMPLES), 24)) / per_hour
        for part in (weights * np.minimum(squares, 36 * usual), weights)
    )
    prior = 0.4 * tuning.hourly_prior
    spread: Floats = np.maximum(np.sqrt((sums + prior * usual) / (counts + prior)), LEAST_TRAFFIC_SPREAD)[:, :, 0, 0]
    return spread.astype(np.float32)


def _steepness(centres: Centres, weights: Floats) -> Floats:
    """(cells, 2, 24): how far below and above its own traffic lies that of the hour before or after."""
    by_slot = np.einsum("cjs,j->cs", centres.by_slot[:, :, 0, 0], weights)
    by_hour = by_slot.reshape(len(by_slot), 24, -1).mean(axis=2)
    steps = np.stack([np.roll(by_hour, shift, axis=1) - by_hour for shift in (-1, 1)])
    return np.maximum(np.stack([-steps.min(axis=0), steps.max(axis=0)], axis=1), 0)
