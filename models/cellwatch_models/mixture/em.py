"""The EM loop, and the schedule that spends most of its iterations on small samples."""

import math
from dataclasses import dataclass

import numpy as np

from cellwatch_models.mixture.blocks import expect
from cellwatch_models.mixture.density import Density
from cellwatch_models.mixture.inputs import Rows, refuse_huge_values
from cellwatch_models.mixture.layout import Floats
from cellwatch_models.mixture.seeding import k_means, measure_kpis
from cellwatch_models.mixture.statistics import Statistics, estimate_components, estimate_weights

CANDIDATE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16)
ROWS_TO_CHOOSE_SIZE = 20_000
GROWTH = 6


@dataclass(frozen=True)
class Plan:
    """What to fit. The five models differ only in the first two fields and in the number of components."""

    n_slots: int
    own_components: bool
    degrees_of_freedom: float | None
    trim: bool
    reg_covar: float
    max_iter: int
    tol: float

    @property
    def n_groups(self) -> int:
        return self.n_slots if self.own_components else 1


@dataclass(frozen=True)
class Fit:
    density: Density
    statistics: Statistics
    spreads: Floats  # (p,): the unit of `reg_covar`
    log_likelihood: float  # the mean over the rows, before the last M step
    n_iter: int
    converged: bool


def fit(rows: Rows, n_components: int | None, plan: Plan, random: np.random.Generator) -> Fit:
    sample = _sample(rows, 4096, random)
    centres, spreads = measure_kpis(rows, sample)
    if n_components is None:
        sample = _sample(rows, ROWS_TO_CHOOSE_SIZE * plan.n_groups, random)
        start = _choose_size(sample, centres, spreads, plan, random)
        return _grow(start, len(sample), rows, plan, random)
    return _fit_size(rows, n_components, centres, spreads, plan, random)


def update(previous: Fit, rows: Rows, plan: Plan, keep: float) -> Fit:
    """Incremental EM: earlier rows stay as the statistics they left, scaled by `keep`, while the new ones iterate."""
    return iterate(previous.density, rows, previous.spreads, plan, plan.tol, previous.statistics.scaled(keep))


def iterate(
    density: Density, rows: Rows, spreads: Floats, plan: Plan, tol: float, earlier: Statistics | None = None
) -> Fit:
    n_iter, converged = 0, False
    while not converged and n_iter < plan.max_iter:
        statistics, log_likelihood = expect(density, rows)
        if earlier is not None:
            statistics = earlier + statistics
        means, covariances = estimate_components(statistics, spreads, plan.reg_covar)
        improved = Density(estimate_weights(statistics), means, covariances, plan.degrees_of_freedom, plan.trim)
        converged = _divergence(density, improved, statistics) < tol
        density, n_iter = improved, n_iter + 1
    return Fit(density, statistics, spreads, log_likelihood, n_iter, converged)


def _divergence(old: Density, new: Density, statistics: Statistics) -> float:
    """How far the parameters moved, as a Kullback-Leibler divergence per row.

    It has no units, and it serves trimmed and incremental EM, whose likelihood may fall. For plain Gaussian EM it is
    the gain in likelihood that the step guarantees.
    """
    whiteners = old.tables.whiteners
    shifts = whiteners @ (new.means - old.means)[..., None]
    traces = ((whiteners @ new.covariances) * whiteners).sum(axis=(2, 3))
    components = (traces + (shifts**2).sum(axis=(2, 3)) - new.means.shape[2]) / 2
    by_slot = components + new.tables.log_weights - old.tables.log_weights
    return float((statistics.counts * by_slot).sum() / max(statistics.counts.sum(), 1))


def _choose_size(rows: Rows, centres: Floats, spreads: Floats, plan: Plan, random: np.random.Generator) -> Fit:
    """The fit with the least Bayesian information criterion, stopping once two larger ones in a row do no better."""
    fits, criteria = [], []
    for n_components in CANDIDATE_SIZES:
        fits.append(_fit_size(rows, n_components, centres, spreads, plan, random))
        criteria.append(fits[-1].density.n_parameters * math.log(len(rows)) - 2 * len(rows) * fits[-1].log_likelihood)
        if np.argmin(criteria) < len(criteria) - 2:
            break
    return fits[np.argmin(criteria)]


def _fit_size(
    rows: Rows, n_components: int, centres: Floats, spreads: Floats, plan: Plan, random: np.random.Generator
) -> Fit:
    p = len(spreads)
    sample = _sample(rows, plan.n_groups * max(n_components * (20 * p + 100), 2048), random)
    n_starts = 1 if n_components == 1 else 3
    starts = _starts(sample, n_components, n_starts, centres, spreads, plan, random)
    trials = [iterate(start, sample, spreads, plan, plan.tol * 30) for start in starts]
    best = max(trials, key=lambda trial: trial.log_likelihood)
    return _grow(iterate(best.density, sample, spreads, plan, plan.tol), len(sample), rows, plan, random)


def _grow(current: Fit, size: int, rows: Rows, plan: Plan, random: np.random.Generator) -> Fit:
    """Carry a fit on `size` rows through ever larger samples, up to all the rows."""
    while size < len(rows):
        sample = _sample(rows, size * GROWTH, random)
        current, size = iterate(current.density, sample, current.spreads, plan, plan.tol), len(sample)
    return current


def _sample(rows: Rows, size: int, random: np.random.Generator) -> Rows:
    """One random row from each of `size` equal stretches, or every row if that would save little."""
    if len(rows) <= 2 * size:
        return rows
    edges = np.arange(size + 1) * len(rows) // size
    return rows.take(edges[:-1] + (random.random(size) * np.diff(edges)).astype(np.int64))


def _starts(
    rows: Rows,
    n_components: int,
    n_starts: int,
    centres: Floats,
    spreads: Floats,
    plan: Plan,
    random: np.random.Generator,
) -> list[Density]:
    """Equal weights on k-means clusters of the standardised KPIs, for each slot if it has components of its own."""
    refuse_huge_values(rows.values)
    groups = [np.arange(len(rows))]
    if plan.own_components:
        groups = [own if len(own := np.flatnonzero(rows.slots == s)) else groups[0] for s in range(plan.n_slots)]
    size = min(max(map(len, groups)), 64 * n_components)
    picks = [np.resize(random.permutation(group), size) for _ in range(n_starts) for group in groups]
    points = rows.values[np.array(picks)] - centres
    observed = ~np.isnan(points)
    seen = np.maximum(observed.sum(axis=1, keepdims=True), 1)
    middles = np.nansum(points, axis=1, keepdims=True) / seen
    points = np.where(observed, points - middles, 0)
    scales = np.sqrt((points**2).sum(axis=1, keepdims=True) / seen)
    scales = np.where(scales > 1e-6 * spreads, scales, spreads)
    means, variances = k_means(points / scales, n_components, random)
    variances = np.where(variances > 1e-20, variances, 1)[:, None] * scales**2
    covariances = np.repeat(variances[..., None] * np.eye(len(spreads)), n_components, axis=1)
    weights = np.full((plan.n_slots, n_components), 1 / n_components)
    return [
        Density(weights, start_means, start_covariances, plan.degrees_of_freedom, plan.trim)
        for start_means, start_covariances in zip(
            np.split(centres + middles + means * scales, n_starts), np.split(covariances, n_starts), strict=True
        )
    ]
