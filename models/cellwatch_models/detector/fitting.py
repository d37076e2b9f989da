"""Training: profiles, a mixture over their held-out residuals, and the cut-offs that meet the alarm budget."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cellwatch_models.detector.baselines import Baselines
from cellwatch_models.detector.episodes import find_faults, fit_cuts
from cellwatch_models.detector.kpi import Kpi
from cellwatch_models.detector.likelihood import Likelihood, fit_likelihood
from cellwatch_models.detector.options import DetectorOptions, Summary, TooLittleHistoryError
from cellwatch_models.detector.pooled import Pooled
from cellwatch_models.detector.profiling.cube import DAY, HOUR, recent, run_starts
from cellwatch_models.detector.roles import Flags, Floats, assign_roles
from cellwatch_models.detector.rows import Condition, Rows
from cellwatch_models.detector.tracking.memory import N_SCALARS
from cellwatch_models.detector.tracking.track import Tracked
from cellwatch_models.detector.tuning import Tuning

Progress = Callable[[str, float], None]

_NETWORK_VALUES = 1_500_000
_CALIBRATION_VALUES = 12_000_000
_FOLD_VALUES = 5_000_000
"""Small histories leave out one day at a time. Larger ones leave out several, to keep the work to about this."""
_FEWEST_FOLDS = 4
_LEAST_HOURS = 36
_FEW_FAULTS = 0.002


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
    folds = max(_FOLD_VALUES // rows.values.size, _FEWEST_FOLDS)
    tracked = baselines.held_out(rows, folds)
    judged = (tracked.condition == Condition.SERVING) & ~tracked.learning
    healthy = judged & np.isfinite(tracked.residuals).any(axis=1)
    if healthy.sum() < 12:
        raise TooLittleHistoryError(
            f"Expected records of cells in service to learn from, got {healthy.sum()}. Train on more history."
        )

    progress("fitting the mixture", 0.6)
    cell_days = judged.sum() * period / DAY
    likelihood, scores = _fit_and_score(rows, tracked, judged, healthy, period, options, tuning, earlier)
    faulty = find_faults(rows.cells, scores, cell_days)
    # History holds real faults, which must not get components of their own or stretch the tails.
    if faulty.mean() > _FEW_FAULTS and not options.pooled:
        progress("refitting without the faults in the history", 0.75)
        healthy &= ~faulty
        likelihood, scores = _fit_and_score(rows, tracked, judged, healthy, period, options, tuning, earlier)
        faulty = find_faults(rows.cells, scores, cell_days)
    budget = options.budget(network_cells)
    # Held-out days lie among the others and show no drift. With few folds, thinner profiles more than make up for it.
    used = 1.0 if options.pooled else 0.9 + 0.8 / min(folds, np.ptp(rows.local_times) / DAY + 1)
    allowed = (used * per_day / network_cells * cell_days for per_day in budget)
    warning, critical = fit_cuts(rows.cells, scores * ~faulty, *allowed)
    lost = np.isin(tracked.condition, (Condition.OUTAGE, Condition.SLEEPING))
    by_hour = (tuple((-likelihood.tail.statistic_at(cut)).tolist()) for cut in (warning, critical))
    share = float((faulty | lost).mean())
    return (
        baselines,
        likelihood,
        Summary(likelihood.mixture.n_components_, *budget, float(warning), float(critical), share, *by_hour),
    )


def _fit_and_score(
    rows: Rows, tracked: Tracked, judged: Flags, healthy: Flags, period: int, options: DetectorOptions, tuning: Tuning,
    earlier: Likelihood | None,
) -> tuple[Likelihood, Floats]:  # fmt: skip
    likelihood, log_likelihood = fit_likelihood(tracked, rows.local_times, healthy, options, tuning, earlier)
    state, hours = np.zeros((rows.cells[-1] + 1, N_SCALARS), np.float32), rows.local_times // HOUR % 24
    evidence = likelihood.evidence(state, rows.cells, hours, tracked, log_likelihood, period, tuning) * judged
    # On a network where a directed test is often high, it must not spend the whole budget.
    highs = np.maximum(np.quantile(evidence[:, healthy], 0.995, axis=1).astype(np.float64), 1e-9)
    weights = np.clip(highs[0] / highs, 0.4, 1.0)
    weights[1:] *= not options.pooled
    likelihood = replace(likelihood, scales=likelihood.scales._replace(weights=weights))
    return likelihood, (evidence * weights[:, None]).max(axis=0)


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
