"""What one would build from existing libraries, to stand beside the detector. None remembers earlier records."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellwatch.records.batch import Batch, local_time

Values = NDArray[np.float64]
Scoring = Callable[[Batch], tuple[Values, pl.Series | None]]
"""Each record's score, and the KPI that it names first."""

_FITTED_ROWS = 50_000
_COMPONENTS = 5
_HOUR = (local_time() // 3600 % 24).alias("hour of day")


def robust_z_score(train: Batch, kpis: Sequence[str]) -> Scoring:
    z_scores = _z_scores(train, kpis)

    def score(records: Batch) -> tuple[Values, pl.Series]:
        sizes = np.abs(z_scores(records))
        return sizes.max(axis=1), pl.Series(kpis).gather(sizes.argmax(axis=1))

    return score


def z_scores_into_gmm(train: Batch, kpis: Sequence[str]) -> Scoring:
    from sklearn.mixture import GaussianMixture

    z_scores = _z_scores(train, kpis)
    mixture = GaussianMixture(
        _COMPONENTS, reg_covar=1e-2, tol=1e-2, max_iter=500, random_state=0, init_params="k-means++"
    )
    mixture.fit(z_scores(_sample(train)))
    return lambda records: (-mixture.score_samples(z_scores(records)), None)


def isolation_forest(train: Batch, kpis: Sequence[str]) -> Scoring:
    from sklearn.ensemble import IsolationForest

    medians = train.select(pl.col(kpis).median().fill_null(0)).to_numpy()

    def values(records: Batch) -> Values:
        raw = records.select(kpis).to_numpy()
        return np.arcsinh(np.where(np.isnan(raw), medians, raw))

    forest = IsolationForest(random_state=0).fit(values(_sample(train)))
    return lambda records: (-forest.score_samples(values(records)), None)


PEERS: dict[str, Callable[[Batch, Sequence[str]], Scoring]] = {
    "z-scores into scikit-learn's GMM": z_scores_into_gmm,
    "robust z-score per cell and hour": robust_z_score,
    "isolation forest, pooled": isolation_forest,
}


def _sample(train: Batch) -> Batch:
    return train.sample(min(len(train), _FITTED_ROWS), seed=0)


def _z_scores(train: Batch, kpis: Sequence[str]) -> Callable[[Batch], Values]:
    """From the median at that cell and hour, in robust spreads. 0 for a missing value.

    A KPI that rarely moves has no robust spread, so the spread is at least half the cell's standard deviation about
    its medians.
    """
    keys = ["cell_id", _HOUR.meta.output_name()]
    values = train.select("cell_id", _HOUR, *kpis)
    medians = values.group_by(keys).agg(pl.col(kpis).median())

    def looked_up(table: pl.DataFrame, records: pl.DataFrame) -> Values:
        return records.select(keys).join(table, keys, "left", maintain_order="left").select(kpis).to_numpy()

    apart = np.abs(values.select(kpis).to_numpy() - looked_up(medians, values))
    sizes = values.select(keys).hstack(pl.DataFrame(apart, list(kpis), orient="row", nan_to_null=True))
    floors = sizes.group_by("cell_id").agg((pl.col(kpis) ** 2).mean().sqrt() / 2)
    spreads = sizes.group_by(keys).agg(pl.col(kpis).median() * 1.4826)
    floor = spreads.select("cell_id").join(floors, "cell_id", "left", maintain_order="left")
    spreads = spreads.with_columns(pl.max_horizontal(name, floor[name], 1e-9) for name in kpis)

    def z_scores(records: Batch) -> Values:
        records = records.select("cell_id", _HOUR, *kpis)
        z = (records.select(kpis).to_numpy() - looked_up(medians, records)) / looked_up(spreads, records)
        bounded: Values = np.clip(np.nan_to_num(z), -1e6, 1e6)
        return bounded

    return z_scores
