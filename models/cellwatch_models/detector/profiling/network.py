"""What the cells of a group have in common, learned from a sample of them."""

import numpy as np

from cellwatch_models.detector.profiles import LOAD_STEPS, Network, Profiles, concatenate
from cellwatch_models.detector.profiling.cells import Fitted, fit_profiles
from cellwatch_models.detector.profiling.cube import HOUR, cubes, filled, median, slots_per_hour
from cellwatch_models.detector.roles import FAILURES, Doubles, Flags, Floats, Integers, Roles
from cellwatch_models.detector.rows import Rows
from cellwatch_models.detector.tuning import Tuning

LEARNING_HOURS = 48
# Saturday and Sunday, then the other weekends in use. Monday is 0.
_WEEKENDS = ((5, 6), (4, 5), (3, 4), (4,), (6,))


def fit_network(rows: Rows, roles: Roles, period: int, tuning: Tuning) -> tuple[Network, Profiles]:
    """Also the one profile that a new cell borrows."""
    p, slots = len(roles.form), 24 * slots_per_hour(period)
    usual_hours = float(np.median(np.bincount(rows.cells))) * period / HOUR
    carriers = roles.carried | (roles.demand & ~roles.load)
    reported = rows.values == rows.values
    empty = ~reported[:, roles.carried | roles.needs_users].any(axis=1) & reported.any(axis=1)
    network = Network(
        shape=np.zeros((p, slots), np.float32),
        weights=carriers * tuning.common_traffic / max(carriers.sum(), 1),
        load_noise=np.ones((LOAD_STEPS, p), np.float32),
        weekend=np.zeros(7, bool),
        hours_to_learn=float(min(LEARNING_HOURS, usual_hours / 3)),
        empty_share=float((empty & ~np.roll(empty, 1) & ~np.roll(empty, -1)).mean()),
    )
    weekdays = cubes(rows, period)[0]().weekdays

    def fit_all() -> list[Fitted]:
        return [fit_profiles(make(), roles, network, period, tuning) for make in cubes(rows, period)]

    fits = fit_all()
    profiles = concatenate([fit.profiles for fit in fits])
    spreads = np.concatenate([fit.centres.spread[..., 0, 0, 0] for fit in fits])
    weights = network.weights / _over_cells(spreads, profiles, 1.0) ** 2
    network = network._replace(
        shape=np.ascontiguousarray(_over_cells(profiles.shape * profiles.step[:, None], profiles, 0.0).T),
        weights=weights / max(weights.sum(), 1e-30),
        weekend=_weekend(fits, weekdays, roles),
    )
    fits = fit_all()
    network = network._replace(load_noise=(_load_noise(fits, roles) ** tuning.load_noise).astype(np.float32))
    return network, _newcomer(concatenate([fit.profiles for fit in fit_all()]), network)


def _over_cells(values: Floats, profiles: Profiles, fallback: float) -> Floats:
    """The median over the cells that report each KPI, which is the last axis."""
    known = np.isfinite(profiles.level).reshape(len(values), *(1,) * (values.ndim - 2), -1)
    return filled(median(np.moveaxis(np.where(known, values, np.nan), 0, -1)), fallback).astype(np.float32)


def _weekend(fits: list[Fitted], weekdays: Integers, roles: Roles) -> Flags:
    """The days whose traffic differs most from the rest. Other days than Saturday and Sunday need a clear lead."""
    kpis = roles.carried if roles.carried.any() else np.ones_like(roles.carried)
    residuals = np.concatenate(
        [np.clip(filled(f.centres.residuals / f.centres.spread)[:, kpis], -4, 4).mean(axis=3) for f in fits]
    )

    def contrast(days: tuple[int, ...]) -> float:
        chosen = np.isin(weekdays, days)
        if chosen.all() or not chosen.any():
            return 0.0
        gap = residuals[:, :, chosen].mean(axis=2) - residuals[:, :, ~chosen].mean(axis=2)
        return float((gap**2).mean() * chosen.mean() * (~chosen).mean())

    contrasts = [contrast(days) for days in _WEEKENDS]
    contrasts[0] *= 1.5
    return np.isin(np.arange(7), _WEEKENDS[int(np.argmax(contrasts)) if len(weekdays) >= 13 else 0])


def _load_noise(fits: list[Fitted], roles: Roles) -> Doubles:
    """Each KPI's spread at each step of load. A step with few records leans on the next one towards the usual load."""
    steps = np.concatenate([fit.load_step.ravel() for fit in fits])
    sizes = np.concatenate([np.moveaxis(np.abs(fit.standardised), 1, -1).reshape(-1, len(roles.form)) for fit in fits])
    seen, squares = sizes == sizes, np.fmin(np.fmax(sizes, 0), 8) ** 2 + 0.05
    overall = (squares * seen).sum(axis=0) / np.maximum(seen.sum(axis=0), 1) + 1e-6
    variance, usual = np.ones((LOAD_STEPS, len(roles.form))), int(np.median(steps))
    for step in sorted(range(LOAD_STEPS), key=lambda step: abs(step - usual)):
        here, inner = steps == step, variance[step + np.sign(usual - step)]
        variance[step] = ((squares[here] * seen[here]).sum(axis=0) / overall + 30 * inner) / (
            seen[here].sum(axis=0) + 30
        )
    # Counts of failures carry their own noise.
    return np.where((roles.form == FAILURES) | roles.down, 1.0, np.clip(np.sqrt(variance), 0.5, 8))


def _newcomer(profiles: Profiles, network: Network) -> Profiles:
    weekend = _over_cells(profiles.weekend * profiles.step[:, None], profiles, 0.0)
    shape = network.shape.T
    step = np.maximum(np.maximum(np.abs(shape).max(axis=0), np.abs(weekend).max(axis=0)) / 127, 1e-12)
    newcomer = Profiles(
        level=np.full_like(step, np.nan),
        step=step,
        shape=np.rint(shape / step).astype(np.int8, order="C"),
        weekend=np.rint(weekend / step).astype(np.int8),
        slope=_over_cells(profiles.slope, profiles, 0.0),
        spread=_over_cells(profiles.spread, profiles, 1.0),
        spread_shape=np.median(profiles.spread_shape, axis=0).astype(np.uint8),
        traffic_spread=np.median(profiles.traffic_spread, axis=0),
        habit=np.zeros_like(profiles.habit[0]),
        least_load=np.zeros_like(profiles.least_load[0]),
    )
    return Profiles._make(np.ascontiguousarray(array[None]) for array in newcomer)
