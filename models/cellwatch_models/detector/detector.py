"""The detector of one group of cells."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellwatch_models import mixture as mixtures
from cellwatch_models.detector.kpi import Direction, Kind, Kpi, Topic
from cellwatch_models.detector.options import DetectorOptions, Summary, TooLittleHistoryError
from cellwatch_models.detector.rows import Condition, Level, Rows, Scores

_CLASSES = {"gplsa": "GPLSA", "time-gmm": "TimeGMM", "gmm": "GMM", "time-gaussian": "TimeGaussian", "gaussian": "Gaussian"}
_TRAFFIC = (Topic.USERS, Topic.TRAFFIC, Topic.ATTEMPTS)


@dataclass(frozen=True)
class Detector:
    kpis: tuple[Kpi, ...]
    period: int
    options: DetectorOptions
    mixture: Any
    summary: Summary
    shared: dict[str, NDArray[Any]]
    profiles: dict[str, NDArray[Any]]

    @property
    def n_cells(self) -> int:
        return len(self.profiles["scale"])

    @classmethod
    def fit(
        cls,
        rows: Rows,
        kpis: Sequence[Kpi],
        period_seconds: int,
        options: DetectorOptions,
        *,
        network_cells: int | None = None,
        progress: Callable[[str, float], None] | None = None,
        warm_start: "Detector | None" = None,
    ) -> "Detector":
        if len(rows) < 24:
            raise TooLittleHistoryError(f"Expected at least a day of records, got {len(rows)}. Train on more history.")
        logged = np.array([k.kind in (Kind.COUNT, Kind.VOLUME) or k.topic in _TRAFFIC for k in kpis])
        shared = {"logged": logged, "offset": 0.1 * np.abs(np.nan_to_num(rows.values)).mean(0) + 1e-6}
        self = cls(tuple(kpis), period_seconds, options, None, Summary(0, 0, 0, 0, 0, 0, (), ()), shared, {})
        self = self.profiled(rows)
        z = self._residuals(rows)[0]
        some = np.random.default_rng(options.seed).permutation(len(z))[:50_000]
        count = {} if "gaussian" in options.model else {"n_components": options.components or 5, "random_state": 0}
        mixture = getattr(mixtures, _CLASSES[options.model])(reg_covar=0.02, n_slots=24, **count)
        mixture.fit(z[some], _hours(rows)[some])
        self = replace(self, mixture=mixture)
        raw = np.sqrt(self._misfit(z, rows)[1])
        cells = network_cells or self.n_cells
        budget = options.budget(cells)
        cuts = [1.2 * float(np.quantile(raw, 1 - min(0.5, b / cells * period_seconds / 86400))) for b in budget]
        hourly = [(-cut * cut,) * 24 for cut in cuts]
        return replace(self, summary=Summary(mixture.weights_.shape[-1], *budget, cuts[0], cuts[1], 0.0, *hourly))

    def profiled(self, rows: Rows) -> "Detector":
        cells, p = int(rows.cells.max()) + 1, len(self.kpis)
        y, key = self._transform(rows.values), rows.cells * 24 + _hours(rows)

        def mean(keys: Any, x: Any, size: int) -> Any:
            sums = np.stack([np.bincount(keys, np.nan_to_num(c), size) for c in x.T], 1)
            return sums / np.maximum(np.stack([np.bincount(keys, np.isfinite(c), size) for c in x.T], 1), 1)

        centre = mean(key, y, cells * 24)
        floor = np.where(self.shared["logged"], 0.05, [k.least_change / 3 + 1e-9 for k in self.kpis])
        scale = np.maximum(np.sqrt(mean(rows.cells, (y - centre[key]) ** 2, cells)), floor)
        profiles = {"centre": centre.reshape(cells, 24, p).astype(np.float32), "scale": scale.astype(np.float32)}
        return replace(self, profiles=profiles)

    @staticmethod
    def joined(parts: Sequence["Detector"]) -> "Detector":
        return replace(parts[0], profiles={k: np.concatenate([d.profiles[k] for d in parts]) for k in parts[0].profiles})

    def select(self, cells: NDArray[np.int64]) -> "Detector":
        return replace(self, profiles={name: array[cells] for name, array in self.profiles.items()})

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        meta = {"kpis": [asdict(k) for k in self.kpis], "period": self.period}
        parts = {"mixture": self.mixture.to_arrays(), "shared": self.shared, "profiles": self.profiles}
        arrays = {f"{part}.{name}": array for part, named in parts.items() for name, array in named.items()}
        return meta | {"options": asdict(self.options), "summary": asdict(self.summary)}, arrays

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> "Detector":
        def part(name: str) -> dict[str, NDArray[Any]]:
            return {key.split(".", 1)[1]: array for key, array in arrays.items() if key.startswith(name + ".")}

        kpis = tuple(
            Kpi(**k | {"kind": Kind(k["kind"]), "bad": Direction(k["bad"]), "topic": Topic(k["topic"])})
            for k in meta["kpis"]
        )
        mixture = mixtures.mixture_from_arrays(part("mixture"))
        options, summary = DetectorOptions(**meta["options"]), Summary(**meta["summary"])
        return cls(kpis, meta["period"], options, mixture, summary, part("shared"), part("profiles"))

    def initial_state(self, cells: NDArray[np.int64]) -> NDArray[np.float32]:
        return np.zeros((len(cells), 8 * len(self.kpis) + 30), np.float32)

    def advance(self, state: NDArray[np.float32], rows: Rows) -> None:
        np.add.at(state[:, 0], rows.cells, 1)

    def rebaseline(self, state: NDArray[np.float32], rows: Rows) -> None:
        state[rows.cells, 1] = 0

    def score(self, state: NDArray[np.float32], rows: Rows) -> Scores:
        self.advance(state, rows)
        z, centre, scale = self._residuals(rows)
        log_likelihood, misfit = self._misfit(z, rows)
        score = np.sqrt(misfit).astype(np.float32)
        expected, low, high = (self._restore(centre + k * scale) for k in (0, -2, 2))
        traffic = [j for j, k in enumerate(self.kpis) if k.topic in _TRAFFIC]
        condition = np.zeros(len(rows), np.uint8)
        carried = rows.values[:, traffic]
        condition[(carried == 0).any(1) & ~(carried > 0).any(1) & (low[:, traffic] > 0).any(1)] = Condition.SLEEPING
        for j, kpi in enumerate(self.kpis):
            if kpi.kind == Kind.AVAILABILITY:
                condition[rows.values[:, j] < 0.5 * (kpi.full_scale or 100)] = Condition.OUTAGE
        level = (score >= self.summary.warning_score).astype(np.uint8) + (score >= self.summary.critical_score)
        level[condition == Condition.SLEEPING] = Level.CRITICAL
        level[rows.cells >= self.n_cells] = Level.LEARNING
        level[condition == Condition.OUTAGE] = Level.CRITICAL
        blame = np.nan_to_num(z * z)
        lingering = score > 0.7 * self.summary.warning_score
        top = blame.argmax(1).astype(np.int16)
        never = np.zeros(len(rows), bool)
        return Scores(log_likelihood, score, level, condition, lingering, never, top, blame, expected, low, high)

    def _misfit(self, z: Any, rows: Rows) -> tuple[Any, Any]:
        log_likelihood = self.mixture.score_samples(z, _hours(rows)).astype(np.float32)
        return log_likelihood, np.maximum(-np.nan_to_num(log_likelihood), 0)

    def _residuals(self, rows: Rows) -> tuple[Any, Any, Any]:
        cells = np.minimum(rows.cells, self.n_cells - 1)
        centre, scale = self.profiles["centre"][cells, _hours(rows)], self.profiles["scale"][cells]
        return (self._transform(rows.values) - centre) / scale, centre, scale

    def _transform(self, x: Any) -> Any:
        return np.where(self.shared["logged"], np.log(np.maximum(x, 0) + self.shared["offset"]), x)

    def _restore(self, y: Any) -> Any:
        grown = np.maximum(np.exp(np.minimum(y, 80)) - self.shared["offset"], 0)
        return np.where(self.shared["logged"], grown, y).astype(np.float32)


def _hours(rows: Rows) -> NDArray[np.int64]:
    return rows.local_times // 3600 % 24
