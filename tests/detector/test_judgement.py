"""What must and must not be an incident, through training and replay as the service runs them."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from cellwatch.config.settings import Settings
from cellwatch.simulation.network import simulate
from tests.support.detection import CELL, DAY, HOUR, asleep, changed, during, network, replayed, scaled
from tests.support.training import blank

OURS = pl.col("cell_id") == CELL


def flagged(result):
    """The day and hour of each record that is not normal."""
    rows = result.scores.filter(pl.col("level") != "normal")
    return rows.select(DAY.floor().cast(int).alias("day"), HOUR).rows()


def subjects(result):
    return [(incident.cells, incident.kpis[0].name) for incident in result.incidents]


@pytest.mark.parametrize("name", ["availability", "paging_success_rate", "some_index"])
def test_a_constant_kpi_alerts_only_on_a_change_that_matters(name):
    batch = network().with_columns(pl.lit(100.0).alias(name))
    for hour, value in [(10, 100), (11, 99.99), (12, 60)]:
        batch = changed(batch, during(14, hour), **{name: value})
    result = replayed(batch)
    assert flagged(result) == [(14, 12)]
    assert subjects(result) == [([CELL], name)]


def test_improvements_are_no_incident():
    assert not replayed(changed(network(), during(14, 10, 30), drop_rate=0, cqi=15, rssi_dbm=-121)).incidents


def test_failures_are_weighed_by_their_attempts():
    # A cell that is all but idle at night, and has ten failures in 10,000 attempts by day.
    batch = changed(network(), OURS & (HOUR < 5), users=0.02, dl_volume_mb=2, rrc_attempts=3, rrc_success_rate=100)
    batch = changed(batch, OURS & (HOUR < 5), drop_rate=0)
    batch = changed(batch, during(14, 3), rrc_success_rate=100 * 2 / 3)
    batch = changed(batch, during(15, 9), rrc_attempts=10_000, rrc_success_rate=97)
    result = replayed(batch)
    assert flagged(result) == [(15, 9)]
    assert subjects(result) == [([CELL], "rrc_success_rate")]


@pytest.mark.parametrize("rate", [None, 0, 100])
def test_no_attempts_at_night_is_nothing(rate):
    batch = network().with_columns(pl.when(HOUR < 5).then(pl.col("rrc_attempts") // 2000).otherwise("rrc_attempts"))
    batch = changed(batch, HOUR < 5, rrc_success_rate=100, drop_rate=0)
    assert not flagged(replayed(changed(batch, during(14, 1, 3), rrc_attempts=0, rrc_success_rate=rate)))


@pytest.mark.parametrize(
    ("traffic", "availability", "period"), [(0, 100, 3600), (0, 100, 900), (None, 0, 900), (None, 100, 3600)]
)
def test_powering_down_is_normal_at_night_and_an_incident_at_noon(traffic, availability, period):
    off = (OURS & HOUR.is_between(1, 5.9)) | during(15, 12, 3)
    result = replayed(changed(asleep(network(period=period), off, traffic), off, availability=availability))
    assert [(i.cells, i.started_at.day, i.severity) for i in result.incidents] == [([CELL], 17, "critical")]
    assert all(day == 15 and 12 <= hour < 15 for day, hour in flagged(result))


def test_rising_interference_is_an_incident_explained_in_dbm():
    result = replayed(changed(network(), during(14, 10, 3), rssi_dbm=-100))
    assert subjects(result) == [([CELL], "rssi_dbm")]
    assert result.incidents[0].kpis[0].expected == pytest.approx(-115, abs=1)


@pytest.mark.parametrize(("period", "hours"), [(3600, 1), (900, 1), (900, 0.25)])
@pytest.mark.parametrize("kpis", [["users", "dl_volume_mb", "rrc_attempts"], ["dl_volume_mb"], ["drop_rate"]])
def test_a_daily_spike_is_normal_only_at_its_hour(period, hours, kpis):
    spikes = (OURS & HOUR.is_between(8, 8 + hours, "left")) | during(15, 3, hours)
    result = replayed(changed(network(period=period), spikes, **{name: pl.col(name) * 8 for name in kpis}))
    assert [(incident.cells, incident.started_at.hour) for incident in result.incidents] == [([CELL], 3)]


@pytest.mark.parametrize("start", [datetime(2026, 3, 14), datetime(2026, 10, 10)])
def test_daylight_saving_causes_no_burst_and_loses_no_record(start):
    batch = simulate(30, 18, start=start, timezone="Europe/Madrid", seed=3)
    result = replayed(batch, Settings(timezone="Europe/Madrid"))
    by_day = result.scores.group_by((pl.col("timestamp") + pl.col("utc_offset")) // 86_400).agg(
        periods=pl.col("score").count() // 30, alarming=pl.col("cell_id").filter(pl.col("level") != "normal").n_unique()
    )
    assert (92 if start.month == 3 else 100) in by_day["periods"]
    assert result.scores["score"].count() == (batch["timestamp"] >= batch["timestamp"].min() + 14 * 86_400).sum()
    assert len(result.incidents) <= 2 * 1.5 * 4
    assert by_day["alarming"].max() <= 5


@pytest.mark.parametrize("day", [2, 5, 11.5])
@pytest.mark.parametrize("availability", [0, 100])
def test_an_outage_in_the_history_is_still_an_outage_live(day, availability):
    off = during(day, 0, 48) | during(day + 14, 0, 48)
    result = replayed(changed(asleep(network(days=29), off), off, availability=availability))
    assert [(i.cells, i.kind) for i in result.incidents] == [([CELL], "sleeping" if availability else "outage")]
    assert len(flagged(result)) == 48


@pytest.mark.parametrize("period", [900, 3600])
@pytest.mark.parametrize("with_attempts", [True, False])
def test_a_slowly_sliding_success_rate_is_an_incident(period, with_attempts):
    batch = network(days=18, period=period)
    usual = batch.select(0.984 - 0.021 * (OURS * (DAY - 14) / 4).clip(0)).to_series().to_numpy()
    attempts = batch["rrc_attempts"].to_numpy().astype(int)
    batch = batch.with_columns(rrc_success_rate=100 * np.random.default_rng(0).binomial(attempts, usual) / attempts)
    result = replayed(batch if with_attempts else batch.drop("rrc_attempts"))
    assert {(*cells, kpi) for cells, kpi in subjects(result)} == {(CELL, "rrc_success_rate")}
    assert result.incidents[-1].state == "open"


def test_bad_good_bad_flags_both_bad_periods_and_not_the_good_one():
    assert flagged(replayed(scaled(network(), during(14, 10) | during(14, 12), 0.1))) == [(14, 10), (14, 12)]


def rate_against_budget(batch, cells, days):
    result = replayed(batch, Settings())
    return len(result.incidents) / days / min(0.05 * cells, 8), result


@pytest.mark.parametrize(("cells", "period", "days"), [(30, 900, 42), (30, 3600, 42), (300, 3600, 7)])
def test_a_healthy_network_opens_about_its_budget_spread_over_the_day(cells, period, days):
    batch = simulate(cells, 14 + days, period=period, start=datetime(2026, 5, 4), seed=5)
    ratio, result = rate_against_budget(batch, cells, days)
    assert 0.5 <= ratio <= 2
    by_quarter = np.bincount([incident.started_at.hour // 6 for incident in result.incidents], minlength=4)
    assert by_quarter.min() > 0
    assert by_quarter.max() <= 0.6 * by_quarter.sum()


@pytest.mark.parametrize("blanked_from", [0, 14])
def test_blanking_half_the_values_keeps_the_budget(blanked_from):
    batch = simulate(40, 28, period=3600, start=datetime(2026, 5, 4), seed=6)
    is_early = pl.col("timestamp") < batch["timestamp"].min() + blanked_from * 86_400
    ratio, _ = rate_against_budget(pl.concat([batch.filter(is_early), blank(batch.filter(~is_early), 0.5)]), 40, 14)
    assert 0.25 <= ratio <= 2


def test_two_vendors_in_one_feed_keep_the_budget():
    one, other = (simulate(30, 28, period=3600, start=datetime(2026, 5, 4), seed=seed) for seed in (7, 8))
    other = other.drop(other.columns[-6:]).with_columns(pl.col("cell_id", "site_id") + "b")
    other = other.rename({name: f"L.{name}" for name in other.columns[5:]})
    ratio, result = rate_against_budget(pl.concat([one, other], how="diagonal").sort("timestamp"), 60, 14)
    assert result.scores["group"].n_unique() == 2
    assert 0.5 <= ratio <= 2


def test_a_rate_in_fractions_behaves_as_in_percent():
    batch = changed(network(), during(14, 10, 3), rrc_success_rate=97)
    percent, fraction = (
        replayed(batch.with_columns(pl.col("rrc_success_rate", "drop_rate") / unit)) for unit in (1, 100)
    )
    assert flagged(percent) == flagged(fraction) == [(14, 10), (14, 11), (14, 12)]
    np.testing.assert_allclose(percent.scores["score"], fraction.scores["score"], rtol=0.2, atol=0.5)
