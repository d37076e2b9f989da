import time
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from cellwatch.errors import InputError
from cellwatch.records.batch import IDENTITY, kpi_names, local_time
from cellwatch.simulation.counters import KPIS
from cellwatch.simulation.network import Network, simulate

MONDAY = datetime(2025, 3, 3)
HOUR_OF_DAY = local_time() // 3600 % 24


@pytest.fixture(scope="module")
def records():
    return simulate(120, 14, start=MONDAY)


def test_records_are_a_well_formed_batch(records):
    assert records.select(list(IDENTITY)).schema == IDENTITY
    assert kpi_names(records) == [kpi.name for kpi in KPIS]
    assert (len(KPIS), len(records), records["cell_id"].n_unique()) == (24, 120 * 14 * 96, 120)
    assert not records.select("cell_id", "timestamp").is_duplicated().any()
    for kpi in KPIS:
        values = records[kpi.name].drop_nulls()
        assert values.dtype == pl.Float64
        assert values.is_finite().all()
        assert values.max() <= (kpi.full_scale or np.inf)
        assert values.min() >= 0 or "_db" in kpi.name


def test_rates_are_whole_failures_and_empty_with_no_attempts(records):
    for kpi in (kpi for kpi in KPIS if kpi.denominator):
        attempts, rate = records[kpi.denominator], records[kpi.name]
        assert (attempts == 0).any()
        assert (rate.is_null() == (attempts == 0)).all()
        events = (attempts * rate / 100).drop_nulls()
        assert (events - events.round()).abs().max() < 0.05


def test_cells_differ_in_size_and_habits(records):
    weekend = (pl.col("timestamp") // 86400 + 3) % 7 >= 5
    users = pl.col("users")
    cells = records.group_by("cell_id").agg(
        size=users.mean(),
        weekend=users.filter(weekend).mean() / users.filter(~weekend).mean(),
        evening=users.filter(HOUR_OF_DAY == 21).mean() / users.filter(HOUR_OF_DAY == 10).mean(),
        night=users.filter(HOUR_OF_DAY == 4).mean() / users.mean(),
    )
    assert cells["size"].max() > 20 * cells["size"].min()
    assert cells["weekend"].min() < 0.7 < 1.1 < cells["weekend"].max()
    assert cells["evening"].min() < 0.6 < 1.3 < cells["evening"].max()
    assert cells["night"].max() < 0.5


def test_noise_is_shared_between_kpis_and_lasts(records):
    busy = records.filter(pl.col("users").min().over("cell_id") > 2)
    logs = pl.col("users", "rrc_attempts", "dl_prb_used", "dl_throughput_mbps").log()
    noise = busy.with_columns(logs - logs.mean().over("cell_id", HOUR_OF_DAY))
    assert noise.select(pl.corr("users", "rrc_attempts")).item() > 0.85
    assert noise.select(pl.corr("dl_prb_used", "dl_throughput_mbps")).item() < -0.2
    assert noise.select(pl.corr("users", pl.col("users").shift(4).over("cell_id"))).item() > 0.5


@settings(max_examples=12)
@given(st.sampled_from([1, 7, 5000]), st.integers(1, 60), st.integers(0, 10**6), st.integers(1, 40), st.integers(-5, 5))
def test_any_span_and_any_pieces_give_the_same_records(cells, minutes, offset, periods, seed):
    period, start = 60 * minutes, 1_740_000_000 + offset
    end = start + periods * period
    wider = Network(cells, period=period, seed=seed).between(start - 3 * period, end + period)
    pieces = list(Network(cells, period=period, seed=seed).pieces(start, end, rows=7 * cells))
    assert max(map(len, pieces)) <= 7 * cells
    assert_frame_equal(pl.concat(pieces), wider.filter(pl.col("timestamp").is_between(start, end, "left")))


def test_another_seed_is_another_network():
    assert not simulate(3, 1, start=MONDAY, seed=1).equals(simulate(3, 1, start=MONDAY, seed=2))


def test_habits_follow_the_local_clock_through_daylight_saving():
    records = simulate(300, 14, period=3600, start=datetime(2025, 3, 24), timezone="Europe/Madrid")
    assert records["utc_offset"].unique(maintain_order=True).to_list() == [3600, 7200]
    weekdays = records.filter((local_time() // 86400 + 3) % 7 < 5)
    winter, summer = (
        part.group_by(hour=HOUR_OF_DAY).agg(pl.col("users").mean()).sort("hour")["users"].to_numpy()
        for part in weekdays.partition_by("utc_offset")
    )
    assert min((-1, 0, 1), key=lambda shift: np.log(np.roll(summer, shift) / winter).std()) == 0


def test_hours_start_on_the_local_hour():
    records = simulate(1, 1, period=3600, start=MONDAY, timezone="Asia/Kolkata")
    assert records.select(local_time() % 86400).to_series().to_list() == list(range(0, 86400, 3600))


def test_by_default_it_ends_with_the_last_finished_period():
    before = time.time()
    assert before - 1800 < simulate(1, 1)["timestamp"].max() <= time.time() - 900


@pytest.mark.parametrize("arguments", [{"cells": 0}, {"days": 0}, {"days": float("nan")}, {"period": 90}])
def test_impossible_networks_are_refused(arguments):
    with pytest.raises(InputError):
        simulate(**{"cells": 3, "days": 1} | arguments)
