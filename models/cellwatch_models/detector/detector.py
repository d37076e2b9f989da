"""The detector of one group of cells."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector.baselines import Baselines
from cellwatch_models.detector.episodes import LINGERING_SHARE
from cellwatch_models.detector.fitting import Progress, fit_parts
from cellwatch_models.detector.kpi import Direction, Kind, Kpi, Topic
from cellwatch_models.detector.likelihood import Likelihood, select_columns
from cellwatch_models.detector.options import DetectorOptions, Summary
from cellwatch_models.detector.pooled import Pooled
from cellwatch_models.detector.profiling.cube import HOUR
from cellwatch_models.detector.roles import Doubles, Floats, Integers
from cellwatch_models.detector.rows import Condition, Level, Rows, Scores
from cellwatch_models.detector.storage import flatten, rebuild
from cellwatch_models.detector.tracking.track import Tracked
from cellwatch_models.detector.tuning import Tuning
from cellwatch_models.mixture import Mixture

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Detector:
    """It never changes. All that scoring learns of a cell is in that cell's row of a state that the caller keeps."""

    kpis: tuple[Kpi, ...]
    period: int
    options: DetectorOptions
    summary: Summary
    tuning: Tuning
    baselines: Baselines | Pooled
    likelihood: Likelihood

    @property
    def n_cells(self) -> int:
        return self.baselines.n_cells

    @property
    def mixture(self) -> Mixture:
        return self.likelihood.mixture

    @classmethod
    def fit(
        cls,
        rows: Rows,
        kpis: Sequence[Kpi],
        period_seconds: int,
        options: DetectorOptions,
        *,
        network_cells: int | None = None,
        progress: Progress | None = None,
        warm_start: "Detector | None" = None,
        tuning: Tuning | None = None,
    ) -> "Detector":
        """The rows may be some whole cells of a network of `network_cells`, which sets the alarm budget.

        `warm_start` has the same KPIs and model, and its mixture is updated in place of a new one.
        """
        kpis, tuning, progress = tuple(kpis), tuning or Tuning(), progress or (lambda stage, done: None)
        cells = network_cells or int(rows.cells.max(initial=0)) + 1
        earlier = warm_start.likelihood if warm_start else None
        baselines, likelihood, summary = fit_parts(
            rows, kpis, period_seconds, options, tuning, cells, progress, earlier
        )
        progress("profiling cells", 0.9)
        return cls(kpis, period_seconds, options, summary, tuning, baselines, likelihood).profiled(rows)

    def profiled(self, rows: Rows) -> "Detector":
        """The same detector for other cells."""
        return replace(self, baselines=self.baselines.profiled(rows, int(rows.cells.max(initial=-1)) + 1))

    @staticmethod
    def joined(parts: Sequence["Detector"]) -> "Detector":
        """The cells of detectors that were `profiled` from one, in order."""
        first, *others = (part.baselines for part in parts)
        return replace(parts[0], baselines=first.joined(others))  # type: ignore[arg-type]

    def select(self, cells: Integers) -> "Detector":
        return replace(self, baselines=self.baselines.select(cells))

    def initial_state(self, cells: Integers) -> Floats:
        """A row for each of these cells. An index past the detector's cells gives a new cell's."""
        return self.baselines.initial_state(np.asarray(cells, np.int64))

    def score(self, state: Floats, rows: Rows) -> Scores:
        """Advances `state[cell]` in place. A row's scores depend only on it and on its cell's earlier rows."""
        tracked, log_likelihood, score = self._judge(state, rows, explain=True)
        warning, critical = self.summary.warning_score, self.summary.critical_score
        lost = (tracked.condition == Condition.OUTAGE) | (tracked.condition == Condition.SLEEPING)
        score[tracked.learning] = 0
        score[lost] += 2 * critical
        level = (score >= warning).view(np.uint8) + (score >= critical)
        level[tracked.learning & ~lost] = Level.LEARNING
        lingering = score >= LINGERING_SHARE * warning
        return Scores(log_likelihood.astype(np.float32), score, level, tracked.condition, lingering, *tracked[5:])

    def advance(self, state: Floats, rows: Rows) -> None:
        """What `score` does to the state."""
        self._judge(state, rows, explain=False)

    def clusters(self, state: Floats, rows: Rows) -> Integers:
        """Each row's most probable component of the mixture. The state is left as it is."""
        self._check(state, rows)
        residuals = select_columns(self.baselines.track(state.copy(), rows).residuals, self.likelihood.columns)
        return self.mixture.predict(residuals, rows.local_times // HOUR % 24)

    def rebaseline(self, state: Floats, rows: Rows) -> None:
        """Take these rows, which the state has already seen, as their cells' new normal."""
        if len(rows):
            self._check(state, rows)
            self.baselines.accept(state, rows)

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """What can go in JSON, and the rest."""
        meta = {
            "format": FORMAT_VERSION,
            "kpis": [asdict(kpi) for kpi in self.kpis],
            "period": self.period,
            "options": asdict(self.options),
            "summary": asdict(self.summary),
        }
        return meta, flatten(self.tuning, "tuning") | flatten(self.baselines, "baselines") | flatten(
            self.likelihood, "likelihood"
        )

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> "Detector":
        if meta.get("format") != FORMAT_VERSION:
            raise ValueError(
                f"Expected a detector of format {FORMAT_VERSION}, got format {meta.get('format')}. "
                "Use the cellwatch that trained it, or train again."
            )
        enums = {"kind": Kind, "bad": Direction, "topic": Topic}
        kpis = tuple(Kpi(**kpi | {name: enum(kpi[name]) for name, enum in enums.items()}) for kpi in meta["kpis"])
        options = DetectorOptions(**meta["options"])
        fields: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in meta["summary"].items()}
        baselines = rebuild(Pooled, arrays, "baselines") if options.pooled else rebuild(Baselines, arrays, "baselines")
        tuning, likelihood = rebuild(Tuning, arrays, "tuning"), rebuild(Likelihood, arrays, "likelihood")
        return cls(kpis, meta["period"], options, Summary(**fields), tuning, baselines, likelihood)

    def _judge(self, state: Floats, rows: Rows, explain: bool) -> tuple[Tracked, Doubles, Floats]:
        self._check(state, rows)
        tracked = self.baselines.track(state, rows, explain)
        hours = rows.local_times // HOUR % 24
        log_likelihood = self.likelihood.of(tracked, hours)
        evidence = self.likelihood.evidence(state, rows.cells, hours, tracked, log_likelihood, self.period, self.tuning)
        return tracked, log_likelihood, evidence.max(axis=0)

    def _check(self, state: Floats, rows: Rows) -> None:
        """Compiled code does not check its indices."""
        n, width = len(rows), self.baselines.state_width
        if rows.values.shape != (n, len(self.kpis)) or not n == len(rows.times) == len(rows.local_times):
            raise ValueError(f"Expected {n} times and values of shape {(n, len(self.kpis))}, got {rows.values.shape}.")
        if state.shape[1:] != (width,) or state.dtype != np.float32 or not state.flags.c_contiguous:
            raise ValueError(f"Expected a state from initial_state, {width} wide, got the shape {state.shape}.")
        if n and not 0 <= rows.cells.min() <= rows.cells.max() < len(state):
            raise ValueError(f"Expected cells below the state's {len(state)}, got up to {rows.cells.max()}.")
