"""The EM loop, and the schedule that spends most of its iterations on small samples."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cellwatch_models.mixture.blocks import expect, score
from cellwatch_models.mixture.density import Density
from cellwatch_models.mixture.inputs import Rows
from cellwatch_models.mixture.layout import Floats
from cellwatch_models.mixture.seeding import clip_tails, cluster, draw_points, measure_kpis
from cellwatch_models.mixture.statistics import Statistics, estimate_components, estimate_weights

CANDIDATE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16)
ROWS_TO_CHOOSE_SIZE = 20_000
# Each sample is this many times the one before.
GROWTH = 6
# Rival starts are compared at a tolerance this many times looser.
TRIAL_SLACK = 50
MOST_STARTS = 8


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
    if density.weights.shape[1] == 1:
        # With one component a step is cheap and the optimum is the answer that callers expect.
        tol /= 100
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
    sample = _sample(rows, plan.n_groups * max(n_components * (20 * len(spreads) + 100), 2048), random)
    # The more rows there are, the less another start adds to the cost.
    n_starts = 1 if n_components == 1 else min(3 + len(rows) // (40 * len(sample)), 1 + len(spreads), MOST_STARTS)
    starts = _starts(sample, n_components, n_starts, centres, spreads, plan, random)
    if len(starts) > 1:
        trials = [iterate(start, sample, spreads, plan, plan.tol * TRIAL_SLACK).density for start in starts]
        starts = [_best(trials, sample, plan)]
    return _grow(iterate(starts[0], sample, spreads, plan, plan.tol), len(sample), rows, plan, random)


def _starts(
    rows: Rows,
    n_components: int,
    n_starts: int,
    centres: Floats,
    spreads: Floats,
    plan: Plan,
    random: np.random.Generator,
) -> list[Density]:
    """Equal weights on k-means clusters. A robust model makes its first start without the outliers."""
    robust = plan.trim or plan.degrees_of_freedom is not None
    points = draw_points(rows, plan.n_groups, n_starts, n_components, random)
    if robust:
        points[0] = clip_tails(points[0])
    weights = np.full((plan.n_slots, n_components), 1 / n_components)
    return [
        Density(weights, means, covariances, plan.degrees_of_freedom, plan.trim)
        for means, covariances in zip(*cluster(points, n_components, centres, spreads, random), strict=True)
    ]


def _best(trials: list[Density], rows: Rows, plan: Plan) -> Density:
    """The most likely trial. Slots with their own components are separate problems, so each picks for itself."""
    scores = np.array([score(trial, rows) for trial in trials])
    if plan.trim:
        # Otherwise the trial that spends a component on the outliers would win.
        scores = np.maximum(scores, np.quantile(scores, 0.05, axis=1).min())
    if not plan.own_components:
        return trials[int(scores.sum(axis=1).argmax())]
    winners = np.argmax([np.bincount(rows.slots.astype(np.int64), own, plan.n_slots) for own in scores], axis=0)
    parts = [(trials[w].weights[s], trials[w].means[s], trials[w].covariances[s]) for s, w in enumerate(winners)]
    weights, means, covariances = map(np.array, zip(*parts, strict=True))
    return replace(trials[0], weights=weights, means=means, covariances=covariances)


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
