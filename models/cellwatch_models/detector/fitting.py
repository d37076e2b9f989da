"""Training: profiles, a mixture over their held-out residuals, and the cut-offs that meet the alarm budget."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cellwatch_models.detector.baselines import Baselines
from cellwatch_models.detector.cube import DAY, HOUR, recent, run_starts
from cellwatch_models.detector.episodes import fit_cuts
from cellwatch_models.detector.kpi import Kpi
from cellwatch_models.detector.likelihood import Likelihood, fit_likelihood
from cellwatch_models.detector.memory import N_SCALARS
from cellwatch_models.detector.options import DetectorOptions, Summary, TooLittleHistoryError
from cellwatch_models.detector.pooled import Pooled
from cellwatch_models.detector.roles import assign_roles
from cellwatch_models.detector.rows import Condition, Rows
from cellwatch_models.detector.tuning import Tuning

Progress = Callable[[str, float], None]

_NETWORK_VALUES = 1_500_000
_CALIBRATION_VALUES = 12_000_000
_FOLD_VALUES = 5_000_000
"""Small histories leave out one day at a time. Larger ones leave out several, to keep the work to about this."""
_FEWEST_FOLDS = 4
_LEAST_HOURS = 36
_BUDGET_USED = 0.9


def fit_parts(
    rows: Rows, kpis: tuple[Kpi, ...], period: int, options: DetectorOptions, tuning: Tuning,
    network_cells: int, progress: Progress, earlier: Likelihood | None,
) -> tuple[Baselines | Pooled, Likelihood, Summary]:  # fmt: skip
    """What all cells share."""
    _check_history(rows, period, options.pooled)
    progress("learning the network's shape", 0.0)
    rng = np.random.default_rng(options.seed)
    rows = _some_cells(rows if options.pooled else recent(rows), _CALIBRATION_VALUES, rng)
    roles = assign_roles(kpis, rows)
    few = _some_cells(rows, _NETWORK_VALUES, rng)
    baselines = Pooled.fit(few, roles) if options.pooled else Baselines.fit(few, roles, period, tuning)

    progress("scoring held-out days", 0.1)
    tracked = baselines.held_out(rows, max(_FOLD_VALUES // rows.values.size, _FEWEST_FOLDS))
    hours = rows.local_times // HOUR % 24
    judged = (tracked.condition == Condition.SERVING) & ~tracked.learning
    healthy = judged & np.isfinite(tracked.residuals).any(axis=1)
    if healthy.sum() < 12:
        raise TooLittleHistoryError(
            f"Expected records of cells in service to learn from, got {healthy.sum()}. Train on more history."
        )
    budget = options.budget(network_cells)
    allowed = [_BUDGET_USED * per_day / network_cells * judged.sum() * period / DAY for per_day in budget]

    def calibrate(options: DetectorOptions, earlier: Likelihood | None) -> tuple[Likelihood, float, float, np.ndarray]:
        likelihood = fit_likelihood(tracked, hours, healthy, options, tuning, earlier)
        state = np.zeros((rows.cells[-1] + 1, N_SCALARS), np.float32)
        evidence = likelihood.evidence(state, rows.cells, tracked, hours, period, tuning)[1] * judged
        # On a network where a directed test is often high, it must not spend the whole budget.
        highs = np.quantile(evidence[:, healthy], 0.995, axis=1)
        weights = np.minimum(highs[0] / np.maximum(highs, 1e-9), 1.0)
        weights[0] = 1
        weights[1:] *= not options.pooled
        likelihood = replace(likelihood, scales=likelihood.scales._replace(weights=weights.astype(np.float64)))
        return likelihood, *fit_cuts(rows.cells, (evidence * weights[:, None]).max(axis=0), *allowed)

    # History holds faults, and a flexible mixture would give them components. One with few cannot.
    progress("looking for faults in the history", 0.6)
    faulty = calibrate(replace(options, components=None if options.pooled else 2, model="gmm"), None)[3] if tuning.d==0 and not options.pooled else judged & False
    healthy &= ~faulty
    progress("fitting the mixture", 0.75)
    likelihood, warning, critical, left_out = calibrate(options, earlier)
    lost = np.isin(tracked.condition, (Condition.OUTAGE, Condition.SLEEPING))
    by_hour = (tuple((-likelihood.tail.statistic_at(cut, len(likelihood.columns))).tolist()) for cut in (warning, critical))
    share = float((faulty | left_out | lost).mean())
    return baselines, likelihood, Summary(likelihood.mixture.n_components_, *budget, warning, critical, share, *by_hour)


def _check_history(rows: Rows, period: int, pooled: bool) -> None:
    hours = np.bincount(rows.cells).max() * period / HOUR if len(rows) else 0
    span = (np.ptp(rows.times) + period) / HOUR if len(rows) else 0
    if len(rows) < 24 or (not pooled and (span < _LEAST_HOURS or hours < 4)):
        raise TooLittleHistoryError(
            f"Expected at least {_LEAST_HOURS} hours of records, to check one day against another, got {len(rows):,} "
            f"records over {span:.0f} hours. Train on more history: two weeks is best."
        )


def _some_cells(rows: Rows, most_values: int, rng: np.random.Generator) -> Rows:
    """Whole cells, numbered from 0 again."""
    sizes = np.diff(run_starts(rows.cells), append=len(rows))
    order = rng.permutation(len(sizes))
    kept = np.zeros(len(sizes), bool)
    kept[order[: np.searchsorted(np.cumsum(sizes[order]) * rows.values.shape[1], most_values) + 1]] = True
    rows = rows if kept.all() else rows.take(np.repeat(kept, sizes))
    return replace(rows, cells=np.repeat(np.arange(kept.sum()), sizes[kept]))
