"""The search for a good optimum: how many components, which start, and on how many rows.

Nearly all iterations run on small samples. All the rows are needed only for the last few.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from cellwatch_models.mixture.blocks import score
from cellwatch_models.mixture.density import Density
from cellwatch_models.mixture.em import Fit, Plan, iterate, maximise
from cellwatch_models.mixture.inputs import Rows
from cellwatch_models.mixture.layout import Floats
from cellwatch_models.mixture.seeding import clip_tails, cluster, draw_points, measure_kpis
from cellwatch_models.mixture.statistics import merge_closest

CANDIDATE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16)
ROWS_TO_CHOOSE_SIZE = 20_000
# Each sample is at most this many times the one before.
GROWTH = 8
MOST_STARTS = 5
# Multiples of `tol` for each KPI, at which rival starts are compared and at which spare components are merged away.
TRIAL_SLACK, SPARE_SLACK = 2, 10
# Merging holds a covariance for every pair of components: this many numbers at most.
MERGE_LIMIT = 4_000_000


def fit(rows: Rows, n_components: int | None, plan: Plan, random: np.random.Generator) -> Fit:
    search = _Search(plan, *measure_kpis(rows, _sample(rows, 4096, random)), random)
    if n_components is None:
        sample = _sample(rows, ROWS_TO_CHOOSE_SIZE * plan.n_groups, random)
        chosen = search.choose_size(sample)
        if sample is rows:
            return chosen
        n_components = chosen.density.weights.shape[1]
    return search.fit_size(rows, n_components)


@dataclass(frozen=True)
class _Search:
    plan: Plan
    centres: Floats
    spreads: Floats
    random: np.random.Generator

    def choose_size(self, rows: Rows) -> Fit:
        """The fit with the least Bayesian information criterion, stopping once three larger ones do no better."""
        fits, criteria = [], []
        for n_components in CANDIDATE_SIZES:
            fits.append(latest := self.fit_size(rows, n_components))
            criteria.append(latest.density.n_parameters * math.log(len(rows)) - 2 * len(rows) * latest.log_likelihood)
            if np.argmin(criteria) < len(criteria) - 3:
                break
        return fits[np.argmin(criteria)]

    def fit_size(self, rows: Rows, n_components: int) -> Fit:
        plan, p = self.plan, len(self.spreads)
        enough = plan.n_groups * max(n_components * (20 * p + 100), 2048)
        # Large data can afford a larger first sample, in which small clusters stand out.
        sample = _sample(rows, max(enough, min(len(rows) // 30, 300_000 // (p + 8))), self.random)
        if n_components == 1:
            density = self._start(sample, 1, clip=plan.robust)
        else:
            # The more rows there are, the less another start adds to the cost.
            n_starts = min(2 + len(rows) // (10 * enough), 1 + p, MOST_STARTS)
            density = _best(self._trials(sample, n_components, n_starts), sample, plan)
        while sample is not rows:
            # A sample overfits by parameters / 2n nats a row. Steps under a hundredth of that are wasted.
            tol = max(plan.tol, density.n_parameters / len(sample) / 200)
            density = iterate(density, sample, self.spreads, plan, tol).density
            growth = len(rows) / len(sample)
            steps_left = math.ceil(math.log(growth, GROWTH))
            sample = _sample(rows, int(len(sample) * growth ** (1 / steps_left)), self.random)
        return iterate(density, rows, self.spreads, plan, plan.tol)

    def _trials(self, rows: Rows, n_components: int, n_starts: int) -> list[Density]:
        """Short runs from different starts.

        EM's usual trap is one component on two clusters and two on another. A run that starts with spare components
        and merges them away seldom falls into it, but costs more. So the second run has them only if the first was
        slow to settle, and those that only large data can afford have the most.
        """
        plan, p = self.plan, len(self.spreads)
        first = self._run(self._start(rows, n_components, clip=plan.robust), rows, TRIAL_SLACK)
        trials = [first.density]
        for attempt in range(1, n_starts):
            spare = min(n_components, 8) if attempt > 1 else min(n_components, 4) if first.n_iter > 3 else 0
            if p == 1 or plan.n_groups * ((n_components + spare) * p) ** 2 // 2 > MERGE_LIMIT:
                spare = 0
            start = self._start(rows, n_components + spare, clip=False)
            if spare:
                statistics = self._run(start, rows, SPARE_SLACK).statistics
                for _ in range(spare):
                    statistics = merge_closest(statistics, self.spreads, plan.reg_covar)
                start = maximise(statistics, self.spreads, plan)
            trials.append(self._run(start, rows, TRIAL_SLACK).density)
        return trials

    def _run(self, start: Density, rows: Rows, slack: float) -> Fit:
        return iterate(start, rows, self.spreads, self.plan, self.plan.tol * slack * max(len(self.spreads), 4))

    def _start(self, rows: Rows, n_components: int, clip: bool) -> Density:
        """Equal weights on k-means clusters."""
        plan = self.plan
        points = draw_points(rows, plan.n_groups, n_components, self.random)
        clusters = cluster(
            clip_tails(points) if clip else points, n_components, self.centres, self.spreads, self.random
        )
        weights = np.full((plan.n_slots, n_components), 1 / n_components)
        return Density(weights, *clusters, plan.degrees_of_freedom, plan.trim)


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


def _sample(rows: Rows, size: int, random: np.random.Generator) -> Rows:
    """One random row from each of `size` equal stretches, or every row if that would save little."""
    if len(rows) <= 2 * size:
        return rows
    edges = np.arange(size + 1) * len(rows) // size
    return rows.take(edges[:-1] + (random.random(size) * np.diff(edges)).astype(np.int64))
