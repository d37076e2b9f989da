"""Fits the profiles of a cube of cells."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector.profiles import LEAST_LEVEL, LOAD_STEPS, LOWEST_LOAD, SPREAD_UNIT, Network, Profiles
from cellwatch_models.detector.profiling import habits
from cellwatch_models.detector.profiling.centres import Centres, fit_centres
from cellwatch_models.detector.profiling.cube import ALL_TIMES, Cube, filled, nan_if_zero, total, typical
from cellwatch_models.detector.profiling.spreads import fit_slope, fit_spread, fit_traffic_spread
from cellwatch_models.detector.roles import ANSCOMBE, FAILURES, OFFSET, ROOTED, Doubles, Flags, Floats, Roles
from cellwatch_models.detector.tuning import Tuning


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

    # From here it mirrors, for whole histories, what `tracking.residuals` does to one record.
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
    slope = fit_slope(centres, traffic) * _by_kpi(~failures & ~roles.down)
    left = centres.residuals - slope * filled(traffic)
    usual = np.maximum(level[:, failures] + (y[:, failures] - centres.residuals[:, failures]) * least[:, failures], 0)
    left[:, failures] = 2 * (np.sqrt(x[:, failures] * attempts + ANSCOMBE) - np.sqrt(usual * attempts + ANSCOMBE))
    load = np.log2(filled(_weighted_mean(relative, weights[rooted]), 1.0) / LOWEST_LOAD + 1)
    load_step = np.minimum(load + 0.5, LOAD_STEPS - 1).astype(np.intp)[:, 0]
    left /= np.moveaxis(network.load_noise.T[:, load_step], 0, 1)
    left[:, ~roles.down] = np.where((out[0] & (load[:, 0] < 1) | out[1])[:, None], np.nan, left[:, ~roles.down])
    spread, spread_shape = fit_spread(left, np.where(_by_kpi(failures), 1, 0.1 * floor), _by_kpi(failures), tuning)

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
        traffic_spread=fit_traffic_spread(traffic, centres, weights, tuning),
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
    amounts = np.fmax(amounts, 0)
    mean: NDArray[Any] = filled(level[:, rooted])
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
    return idle, np.asarray((x[:, roles.down] >= habits.DOWN_SHARE).any(axis=1))


def _weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Over the KPIs that are there."""
    values, weights = values[:, weights > 0], weights[weights > 0]
    sums, shares = (
        np.einsum("cj...,j->c...", part, weights) for part in (filled(values), (values == values).astype(np.float32))
    )
    mean: Floats = (sums / nan_if_zero(shares))[:, None]
    return mean
