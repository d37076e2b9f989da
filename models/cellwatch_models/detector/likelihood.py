"""The mixture over residuals, and the tails that say how surprising a record is."""

from dataclasses import dataclass

import numpy as np

from cellwatch_models import mixture as mixtures
from cellwatch_models.detector.cube import HOUR
from cellwatch_models.detector.directions import N_TESTS, QUALITY
from cellwatch_models.detector.evidence import Judged, Scales, accumulate
from cellwatch_models.detector.options import DetectorOptions
from cellwatch_models.detector.roles import Doubles, Flags, Floats, Integers
from cellwatch_models.detector.tails import Tail, fit_tail
from cellwatch_models.detector.tracking import Tracked
from cellwatch_models.detector.tuning import Tuning
from cellwatch_models.mixture import Mixture, mixture_from_arrays

_MODELS = {
    "gplsa": mixtures.GPLSA,
    "time-gmm": mixtures.TimeGMM,
    "gmm": mixtures.GMM,
    "time-gaussian": mixtures.TimeGaussian,
    "gaussian": mixtures.Gaussian,
}
_MOST_COMPONENTS = 12
_ROWS_PER_DIMENSION = 30
"""That a component needs."""
_MIXTURE_ROWS = 60_000
_TAIL_ROWS = 200_000
_THINNED_ROWS = 4_000


@dataclass(frozen=True)
class Likelihood:
    mixture: Mixture
    columns: Integers
    """The residuals that the mixture models."""
    tail: Tail
    scales: Scales

    def evidence(
        self, state: Floats, cells: Integers, tracked: Tracked, hours: Integers, period: int, tuning: Tuning
    ) -> tuple[Doubles, Floats]:
        """Each row's log-likelihood, and (N_TESTS, n) its evidence of each kind. Advances the state."""
        residuals = _of(tracked.residuals, self.columns)
        log_likelihood = self.mixture.score_samples(residuals, hours)
        judged = Judged(np.require(cells, np.int64, "CW"), hours, tracked.gap, residuals, log_likelihood, tracked.tests)
        return log_likelihood, accumulate(state, judged, self.tail, self.scales, period / HOUR, tuning)


def fit_likelihood(
    tracked: Tracked, hours: Integers, healthy: Flags, options: DetectorOptions, tuning: Tuning,
    earlier: Likelihood | None,
) -> Likelihood:  # fmt: skip
    """`earlier` has a mixture to go on from."""
    rng = np.random.default_rng(options.seed)
    chosen = rng.permutation(np.flatnonzero(healthy))[:_TAIL_ROWS]
    residuals, hours = tracked.residuals[chosen], hours[chosen]
    columns = np.flatnonzero(np.isfinite(residuals).any(axis=0)) if earlier is None else earlier.columns
    columns = columns if len(columns) else np.arange(1)
    residuals = _of(residuals, columns)
    sample, slots = residuals[:_MIXTURE_ROWS], hours[:_MIXTURE_ROWS]
    if not options.pooled:
        sample = _dithered(sample, tuning.dither, rng)
    if earlier:
        mixture = mixture_from_arrays(earlier.mixture.to_arrays()).partial_fit(sample, slots, forget=0.5)
    else:
        mixture = _new_mixture(options, *sample.shape).fit(sample, slots)

    seen = residuals == residuals
    counts = seen.sum(axis=1)
    fullest = np.quantile(counts, 0.9)

    def thinned(count: int) -> Doubles:
        rows = np.flatnonzero(counts >= min(count, fullest))[:_THINNED_ROWS]
        order = np.where(seen[rows], rng.random((len(rows), len(columns))), 2)
        kept = order <= np.sort(order, axis=1)[:, count - 1, None]
        return -mixture.score_samples(np.where(kept, residuals[rows], np.nan), hours[rows])

    tail = fit_tail(-mixture.score_samples(residuals, hours), counts, hours, thinned, len(columns))
    spreads = np.ones(N_TESTS)
    # KPIs of quality move together, by as much as the network shows.
    spreads[QUALITY] = max(np.clip(tracked.tests[chosen, QUALITY], -6, 6).std(), 0.7)
    return Likelihood(mixture, columns, tail, Scales(spreads, np.ones(N_TESTS)))


def _of(residuals: Floats, columns: Integers) -> Floats:
    return residuals if len(columns) == residuals.shape[1] else residuals.take(columns, axis=1)


def _new_mixture(options: DetectorOptions, rows: int, dimensions: int) -> Mixture:
    """The pooled form chooses its own number of components. Residuals are alike enough that a rule does as well."""
    components = options.components
    if components is None and not options.pooled:
        rows_each = _ROWS_PER_DIMENSION * (dimensions + 1) * (24 if options.model == "time-gmm" else 1)
        components = max(min(rows // rows_each, dimensions + 1, _MOST_COMPONENTS), 1)
    return _MODELS[options.model](components, random_state=options.seed, n_slots=24, reg_covar=1e-3, max_iter=30, tol=2e-3)


def _dithered(residuals: Floats, least_variance: float, rng: np.random.Generator) -> Floats:
    """Noise keeps components off ties, and a KPI that never moved from making a surprise of its least change."""
    variance = np.fmax(residuals**2, 0).sum(axis=0) / np.maximum((residuals == residuals).sum(axis=0), 1)
    noise = np.sqrt(np.maximum(0.5 - variance, least_variance)).astype(np.float32)
    return residuals + noise * rng.standard_normal(residuals.shape, np.float32)
