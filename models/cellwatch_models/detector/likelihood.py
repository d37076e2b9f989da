"""The mixture over residuals, and the tails that say how surprising a record is."""

from dataclasses import dataclass

import numpy as np

from cellwatch_models import mixture as mixtures
from cellwatch_models.detector.options import DetectorOptions
from cellwatch_models.detector.roles import Doubles, Flags, Floats, Integers, Roles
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
_MOST_COMPONENTS = 8
_ROWS_PER_DIMENSION = 40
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
    degradation_tail: Tail
    one_sided: Flags

    def judge(self, tracked: Tracked, hours: Integers) -> tuple[Doubles, Floats]:
        """Each row's log-likelihood, and (2, n) the surprise of that and of its degradation."""
        residuals = _of(tracked.residuals, self.columns)
        seen = residuals == residuals
        log_likelihood = self.mixture.score_samples(residuals, hours)
        surprises = np.empty((2, len(hours)), np.float32)
        surprises[0] = self.tail.surprise(-log_likelihood, seen.sum(axis=1), hours)
        surprises[1] = self.degradation_tail.surprise(tracked.degradation, seen[:, self.one_sided].sum(axis=1), hours)
        return log_likelihood, surprises


def fit_likelihood(
    tracked: Tracked, hours: Integers, healthy: Flags, roles: Roles, options: DetectorOptions, tuning: Tuning,
    earlier: Likelihood | None,
) -> Likelihood:  # fmt: skip
    """`earlier` has a mixture to go on from."""
    rng = np.random.default_rng(options.seed)
    chosen = rng.permutation(np.flatnonzero(healthy))[:_TAIL_ROWS]
    residuals, hours = tracked.residuals[chosen], hours[chosen]
    # A KPI with no history keeps its place, in case cells begin to report it.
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
    complete = np.argsort(-seen[: 2 * _THINNED_ROWS].sum(axis=1), kind="stable")[:_THINNED_ROWS]
    complete = np.arange(min(len(seen), _THINNED_ROWS))
    bad = np.append(roles.bad, 0)[columns] * (not options.pooled)

    def thinned(count: int, among: Flags) -> tuple[Floats, Integers]:
        """Rows that have at least `count` of these KPIs, or as many as any has, cut down to that many."""
        have = seen[:, among].sum(axis=1)
        rows = np.flatnonzero(have >= min(count, np.quantile(have, 0.9)))[:_THINNED_ROWS]
        order = np.where(seen[rows] & among, rng.random((len(rows), len(among))), 2)
        kept = order <= np.minimum(np.sort(order, axis=1)[:, count - 1, None], 1)
        return np.where(kept, residuals[rows], np.nan), hours[rows]

    everything = np.ones(len(columns), bool)
    tail = fit_tail(
        -mixture.score_samples(residuals, hours),
        seen.sum(axis=1),
        hours,
        lambda count: -mixture.score_samples(*thinned(count, everything)),
        len(columns),
    )
    degradation_tail = fit_tail(
        tracked.degradation[chosen].astype(np.float64),
        seen[:, bad != 0].sum(axis=1),
        hours,
        lambda count: (np.fmax(thinned(count, bad != 0)[0] * bad, 0) ** 2).sum(axis=1) / 2,
        max(np.count_nonzero(bad), 1),
    )
    return Likelihood(mixture, columns, tail, degradation_tail, bad != 0)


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
