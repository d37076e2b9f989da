"""What a group's model makes of a sample of records, and what it expects when there are none."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellwatch.operations.cells import raw_values
from cellwatch.operations.deployment import Deployment
from cellwatch.records.batch import Batch, local_time
from cellwatch.records.merge import merge_records
from cellwatch.scoring.model import GroupModel, snap
from cellwatch_models.detector import Level, Rows

_HOUR, _DAY = 3600, 86_400
_CELLS = 30
_RECORDS = 20_000
_MOST_DAYS = 14
_A_WEDNESDAY = 20_005 * _DAY


@dataclass(frozen=True)
class Judged:
    """Records of a few cells, scored from the model's initial state. Each array has a row per record."""

    cell_ids: pl.Series
    rows: Rows
    clusters: NDArray[np.int64]
    log_likelihood: NDArray[np.float32]
    levels: NDArray[np.uint8]


def sampled_cells(group: GroupModel) -> NDArray[np.int64]:
    count = len(group.cells)
    return np.linspace(0, count - 1, min(count, _CELLS)).round().astype(np.int64)


def sample_seconds(group: GroupModel) -> int:
    """How long a stretch of the sampled cells' records to look at."""
    return min(max(_RECORDS // len(sampled_cells(group)) * group.detector.period, _DAY), _MOST_DAYS * _DAY)


def stored_sample(deployment: Deployment, group: GroupModel) -> Judged | None:
    if (span := deployment.history.span()) is None:
        return None
    cells, end = group.cells["cell_id"].gather(sampled_cells(group)).to_list(), span[1] + 1
    return judge_sample(group, deployment.history.read(end - sample_seconds(group), end, cells, kpis=group.inputs))


def judge_sample(group: GroupModel, batch: Batch) -> Judged | None:
    """The latest records of the sampled cells. None if the batch has none."""
    group = group.select(sampled_cells(group))
    detector, ids = group.detector, group.cells["cell_id"]
    batch = merge_records(snap(batch.filter(pl.col("cell_id").is_in(ids.implode())), detector.period))
    batch = batch.filter(pl.col("timestamp") > pl.col("timestamp").max() - sample_seconds(group))
    cells = batch["cell_id"].cast(pl.Enum(ids)).to_physical().to_numpy().astype(np.int64)
    values = group.values(raw_values(batch, group.inputs))
    rows = Rows(cells, batch["timestamp"].to_numpy(), batch.select(local_time()).to_series().to_numpy(), values)
    order = np.argsort(cells, kind="stable")
    rows = rows.take(order[np.isfinite(values[order]).any(axis=1)])
    if not len(rows):
        return None
    state = detector.initial_state(np.arange(len(ids)))
    clusters, scores = detector.clusters(state, rows), detector.score(state, rows)
    judged = scores.level != Level.LEARNING
    if not judged.any():
        return None
    rows = rows.take(judged)
    return Judged(ids.gather(rows.cells), rows, clusters[judged], scores.log_likelihood[judged], scores.level[judged])


def expected_day(group: GroupModel) -> Rows:
    """What the sampled cells are expected to report at each hour of a working day."""
    group = group.select(sampled_cells(group))
    cells = np.arange(24 * len(group.cells))
    times = _A_WEDNESDAY + cells % 24 * _HOUR
    # Each hour has a state of its own, so that one made-up record does not bear on the next.
    detector = group.detector.select(cells // 24)
    rows = Rows(cells, times, times, group.usual[cells // 24])
    # Other KPIs are expected given the traffic, so they settle once it has.
    for _ in range(2):
        rows = replace(rows, values=detector.score(detector.initial_state(cells), rows).expected)
    return rows


def cluster_centres(group: GroupModel, kpi: int) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """Each cluster's mean and standard deviation of one KPI as the mixture sees it. None if it is not modelled."""
    mixture, columns = group.detector.mixture, group.detector.likelihood.columns.tolist()
    if kpi not in columns:
        return None
    column, count = columns.index(kpi), mixture.n_components_
    means, variances = mixture.means_[..., column], mixture.covariances_[..., column, column]
    return means.reshape(-1, count).mean(axis=0), np.sqrt(variances.reshape(-1, count).mean(axis=0))


def cluster_shares(group: GroupModel) -> NDArray[np.float64]:
    """(24, K) Each cluster's probability at each local hour."""
    mixture = group.detector.mixture
    return np.broadcast_to(mixture.weights_, (24, mixture.n_components_))


def hours(rows: Rows) -> NDArray[np.int64]:
    return rows.local_times // _HOUR % 24
