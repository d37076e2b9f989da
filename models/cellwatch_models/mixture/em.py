"""The EM loop."""

from dataclasses import dataclass

from cellwatch_models.mixture.blocks import expect
from cellwatch_models.mixture.density import Density
from cellwatch_models.mixture.inputs import Rows
from cellwatch_models.mixture.layout import Floats
from cellwatch_models.mixture.statistics import Statistics, estimate_components, estimate_weights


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

    @property
    def robust(self) -> bool:
        return self.trim or self.degrees_of_freedom is not None


@dataclass(frozen=True)
class Fit:
    density: Density
    statistics: Statistics
    spreads: Floats  # (p,): the unit of `reg_covar`
    log_likelihood: float  # the mean over the rows, before the last M step
    n_iter: int
    converged: bool


def iterate(
    density: Density, rows: Rows, spreads: Floats, plan: Plan, tol: float, earlier: Statistics | None = None
) -> Fit:
    """EM from `density`. `earlier` stands for rows seen before: they count in each M step, and are not revisited."""
    if density.weights.shape[1] == 1:
        # With one component a step is cheap, and callers expect the optimum itself.
        tol /= 100
    n_iter, converged = 0, False
    while not converged and n_iter < plan.max_iter:
        statistics, log_likelihood = expect(density, rows)
        if earlier is not None:
            statistics = earlier + statistics
        improved = maximise(statistics, spreads, plan)
        converged = _divergence(density, improved, statistics) < tol
        density, n_iter = improved, n_iter + 1
    return Fit(density, statistics, spreads, log_likelihood, n_iter, converged)


def maximise(statistics: Statistics, spreads: Floats, plan: Plan) -> Density:
    means, covariances = estimate_components(statistics, spreads, plan.reg_covar)
    return Density(estimate_weights(statistics), means, covariances, plan.degrees_of_freedom, plan.trim)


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
