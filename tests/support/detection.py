"""A plain network whose every value a test can set, and short ways to train and score on it."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from cellwatch.config.settings import Settings
from cellwatch.pipeline.replay import replay
from cellwatch.records.batch import IDENTITY, kpi_names, local_time
from cellwatch.records.conventions import Conventions
from cellwatch.training.fit import fit_model
from cellwatch_models.detector import Detector, DetectorOptions, Rows
from cellwatch_models.detector.catalogue import infer_catalogue

# A Monday. Days and hours count from it, and training takes the first 14 days.
START = int(datetime(2026, 3, 2, tzinfo=UTC).timestamp())
TRAFFIC = ["users", "dl_volume_mb", "rrc_attempts"]
NEEDS_USERS = ["rrc_success_rate", "drop_rate", "cqi"]
CELL = "c0"
# So small that only what a test plants is an incident.
QUIET = Settings(training={"warnings_per_day": 0.002, "criticals_per_day": 0.001})

DAY = (pl.col("timestamp") - START) / 86_400
HOUR = local_time() % 86_400 / 3600


def network(cells=6, days=16, period=3600, seed=0):
    """Cells of about 40 users, each at its own site, on one daily curve."""
    rng = np.random.default_rng(seed)
    times = START + np.repeat(np.arange(int(days * 86_400 // period)) * period, cells)
    cell, n = np.arange(len(times)) % cells, len(times)
    users = (40 + 5 * (cell % 6)) * (1 - 0.6 * np.cos(2 * np.pi * (times / 86_400 - 1 / 8))) * rng.lognormal(0, 0.08, n)
    attempts = rng.poisson(250 * users * period / 3600) + 1
    ids = pl.Series([f"c{number}" for number in cell])
    return pl.DataFrame(
        {
            "timestamp": times,
            "utc_offset": None,
            "cell_id": ids,
            "site_id": "site of " + ids,
            "group": None,
            "users": users,
            "dl_volume_mb": 120 * users * period / 3600 * rng.lognormal(0, 0.15, n),
            "rrc_attempts": attempts.astype(float),
            "rrc_success_rate": 100 - 100 * rng.binomial(attempts, 0.001) / attempts,
            "drop_rate": 100 * rng.binomial(attempts, 0.01) / attempts,
            "cqi": rng.normal(11, 0.3, n),
            "rssi_dbm": rng.normal(-115, 0.7, n),
            "availability": 100.0,
        }
    ).cast(IDENTITY)


def during(day, hour=0, hours=1, cell=CELL):
    start = START + round(day * 86_400 + hour * 3600)
    return (pl.col("cell_id") == cell) & pl.col("timestamp").is_between(start, start + round(hours * 3600), "left")


def changed(batch, where, **values):
    return batch.with_columns(
        pl.when(where).then(value).otherwise(name).cast(pl.Float64).alias(name) for name, value in values.items()
    )


def scaled(batch, where, factor):
    return changed(batch, where, **{name: pl.col(name) * factor for name in TRAFFIC})


def asleep(batch, where, traffic=0):
    return changed(batch, where, **dict.fromkeys(TRAFFIC, traffic), **dict.fromkeys(NEEDS_USERS))


def replayed(batch, settings=QUIET, train_days=14):
    """The service's scores and incidents for what follows the training days."""
    is_early = pl.col("timestamp") < batch["timestamp"].min() + train_days * 86_400
    return replay(fit_model(batch.filter(is_early), settings, Conventions()), batch.filter(~is_early), settings)


def as_rows(batch):
    batch = batch.with_columns(pl.col("cell_id").str.slice(1).cast(pl.Int64)).sort("cell_id", "timestamp")
    local_times = batch.select(local_time()).to_series().to_numpy()
    values = batch.select(kpi_names(batch)).to_numpy().astype(np.float32, order="C")
    return Rows(batch["cell_id"].to_numpy(), batch["timestamp"].to_numpy(), local_times, values)


def fit(batch, period=3600, train_days=14, **options):
    rows = as_rows(batch.filter(train_days > DAY))
    kpis = infer_catalogue(kpi_names(batch), rows.values, period)
    options = {"warnings_per_day": 0.002, "criticals_per_day": 0.001} | options
    return Detector.fit(rows, kpis, period, DetectorOptions(**options))


@dataclass
class Run:
    """A detector's answers beside the records, after the training days."""

    detector: Detector
    state: np.ndarray
    frame: pl.DataFrame

    def __call__(self, where, column="level"):
        return self.frame.filter(where)[column].to_list()

    def alarms(self, where=True):
        return self.frame.filter(where, pl.col("level").is_in([1, 2])).height


def run(batch, detector=None, train_days=14, state=None):
    detector = detector or fit(batch, train_days=train_days)
    batch = batch.filter(train_days <= DAY).sort(pl.col("cell_id").str.slice(1).cast(pl.Int64), "timestamp")
    rows, names = as_rows(batch), kpi_names(batch)
    state = detector.initial_state(np.arange(max(rows.cells.max() + 1, 6))) if state is None else state
    scores = detector.score(state, rows)
    columns = {name: getattr(scores, name) for name in ("score", "level", "condition", "lingering", "rebaselined")}
    for bound in ("expected", "low", "high"):
        columns |= {f"{bound}:{name}": column for name, column in zip(names, getattr(scores, bound).T, strict=True)}
    top_kpi = pl.Series([*names, None]).gather(scores.top_kpi.astype(int))
    return Run(detector, state, batch.with_columns(**columns, top_kpi=top_kpi))
