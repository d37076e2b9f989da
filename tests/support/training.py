"""Small histories and models for tests of training."""

from datetime import datetime

import numpy as np
import polars as pl

from cellwatch.config.settings import Settings
from cellwatch.records.conventions import Conventions
from cellwatch.simulation.network import simulate
from cellwatch.training.fit import fit_model

START = datetime(2026, 3, 2)
FEW_KPIS = ["users", "dl_volume_mb", "rrc_attempts", "rrc_success_rate", "cqi_mean"]


def history(cells=6, days=7, *, period=3600, kpis=FEW_KPIS, **options):
    batch = simulate(cells, days, period=period, **{"start": START} | options)
    return batch.select("timestamp", "utc_offset", "cell_id", "site_id", "group", *kpis)


def quick_settings(**settings):
    return Settings(**settings | {"training": {"components": 2} | settings.get("training", {})})


def fit(batch, previous=None, **settings):
    return fit_model(batch, quick_settings(**settings), Conventions(), previous=previous)


def blank(batch, share, seed=0):
    rng = np.random.default_rng(seed)
    kpis = batch.columns[5:]
    return batch.with_columns(pl.when(pl.Series(rng.random(batch.height) >= share)).then(name) for name in kpis)


def assert_same_model(one, other):
    assert (one.period, one.first, one.last, one.records) == (other.period, other.first, other.last, other.records)
    assert list(one.groups) == list(other.groups)
    for a, b in zip(one.groups.values(), other.groups.values(), strict=True):
        assert a.cells.equals(b.cells)
        assert (a.inputs, a.ratios, a.detector.kpis) == (b.inputs, b.ratios, b.detector.kpis)
        np.testing.assert_equal([a.reporting, a.usual], [b.reporting, b.usual])
        np.testing.assert_equal(a.detector.to_arrays(), b.detector.to_arrays())
