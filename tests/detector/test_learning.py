"""How baselines follow growth, lasting changes, operators and new cells."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from cellwatch_models.detector import Level
from tests.support.detection import CELL, DAY, HOUR, as_rows, asleep, changed, during, fit, network, run, scaled

OURS = pl.col("cell_id") == CELL
CHANGES = {
    "traffic down": lambda batch, where: scaled(batch, where, 0.3),
    "traffic up": lambda batch, where: scaled(batch, where, 4),
    "failures": lambda batch, where: changed(batch, where, rrc_success_rate=pl.col("rrc_success_rate") - 4),
    "interference": lambda batch, where: changed(batch, where, rssi_dbm=pl.col("rssi_dbm") + 12),
    "asleep": asleep,
}
every_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


@cache
def healthy(period=3600):
    batch = network(days=60 if period == 3600 else 26, period=period)
    return batch, fit(batch, period)


def test_slow_growth_is_followed():
    batch, detector = healthy()
    batch = scaled(batch, DAY >= 14, 1.015 ** (DAY - 14))
    result = run(batch, detector)
    assert not result.alarms()
    assert np.mean(result(DAY > 58, "expected:users")) == pytest.approx(np.mean(result(DAY > 58, "users")), rel=0.1)


@every_change
def test_a_fault_of_five_days_is_not_learned(change):
    batch, detector = healthy()
    fault = during(15, 9, 5 * 24)
    result, untouched = run(change(batch, fault), detector), run(batch, detector)
    assert all(result(fault, "lingering"))
    assert result.alarms(during(19, 9, 24)) >= 22
    assert not result.alarms(~fault)
    assert not result.frame["rebaselined"].any()
    for name in ("expected:users", "expected:rssi_dbm", "expected:rrc_success_rate"):
        assert result(during(20, 9), name) == pytest.approx(untouched(during(20, 9), name), rel=0.05)


@every_change
@pytest.mark.parametrize("period", [900, 3600])
def test_a_lasting_change_becomes_the_baseline_after_seven_days(change, period):
    batch, detector = healthy(period)
    result = run(change(batch, OURS & (DAY >= 15.4)), detector)
    (day,) = result.frame.filter("rebaselined").select(DAY).to_series()
    assert 22.3 <= day <= 23.5
    assert all(result(OURS & DAY.is_between(15.4, day, "left"), "lingering"))
    assert not result.alarms(day < DAY)


def test_a_moderate_loss_is_not_mistaken_for_noise_and_learned():
    batch, detector = healthy()
    result = run(scaled(batch, OURS & (DAY >= 15.4), 0.65), detector)
    assert np.mean(result(during(20, 0, 24), "lingering")) > 0.8
    assert result.frame["rebaselined"].sum() == 1


def test_a_change_that_keeps_growing_is_not_the_baseline():
    batch, detector = healthy()
    rising = changed(batch, OURS & (DAY >= 15), rssi_dbm=pl.col("rssi_dbm") + 6 * 1.3 ** (DAY - 15))
    assert not run(rising.filter(DAY < 26), detector).frame["rebaselined"].any()


def test_a_new_nightly_shutdown_becomes_a_habit_and_noon_does_not():
    batch, detector = healthy()
    noon = during(30, 12, 2)
    result = run(asleep(batch, (OURS & (DAY >= 15) & HOUR.is_between(1, 4)) | noon), detector)
    assert result.alarms(DAY < 20) == 20
    assert result.alarms(DAY > 24) == result.alarms(noon) == 2


def test_a_cell_that_returns_after_being_written_off_is_watched_again():
    batch, detector = healthy()
    again = during(32, 12, 2)
    result = run(asleep(batch, during(15, 0, 10 * 24) | again), detector)
    assert result.alarms(DAY > 23) == result.alarms(again) == 2


@every_change
def test_an_operator_can_accept_a_change_at_once(change):
    batch, detector = healthy()
    batch = change(batch.filter(DAY < 20), OURS & (DAY >= 15.25))
    before = run(batch.filter(DAY < 15.5), detector)
    assert before.alarms() == 6
    detector.rebaseline(before.state, as_rows(batch.filter(during(15.25, 0, 6))))
    after = run(batch, detector, train_days=15.5, state=before.state)
    assert not after.alarms()
    assert not any(after(during(15.5, 0, 3), "lingering"))


@pytest.mark.parametrize("period", [900, 3600])
@pytest.mark.parametrize("size", [0.2, 1, 8])
def test_a_new_cell_learns_for_two_days_and_is_then_watched(period, size):
    _, detector = healthy(period)
    new = network(1, 24, period, seed=9).filter(DAY >= 14.5).with_columns(cell_id=pl.lit("c9"))
    # Its own size, radio conditions, and an evening peak that the network does not have.
    new = scaled(changed(new, True, cqi=pl.col("cqi") - 3, rssi_dbm=pl.col("rssi_dbm") + 8), True, size)
    new = scaled(new, HOUR.is_between(18, 22), 1.6)
    loss, failures = during(19, 12, 3, "c9"), during(21, 12, 3, "c9")
    result = run(changed(scaled(new, loss, 0.15), failures, rrc_success_rate=90), detector)
    assert set(result(DAY < 16.5)) == {Level.LEARNING}
    assert Level.LEARNING not in result(DAY > 16.55)
    assert result.alarms(loss)
    assert result.alarms(failures)
    assert not result.alarms(~loss & ~failures)


def test_a_cell_with_a_few_hours_of_history_is_still_learning():
    batch = network(days=18).filter(~OURS | (DAY > 13.8))
    result = run(batch)
    assert result(during(14, 5)) == [Level.LEARNING]
    assert result(during(17, 5)) == [Level.NORMAL]


def test_a_kpi_that_a_cell_begins_to_report_is_learned_quietly():
    batch = changed(network(days=19), OURS, rssi_dbm=pl.when(DAY >= 14).then(pl.col("rssi_dbm") + 10))
    fault = during(18, 12, 2)
    result = run(changed(batch, fault, rssi_dbm=-90))
    assert result.alarms() == result.alarms(fault) == 2


def test_most_cells_take_a_holiday_for_a_weekend_day_and_none_a_sudden_loss():
    def quiet_days(batch, days):
        return scaled(batch, days, 1 - 0.6 * (1 - ((HOUR - 13) / 8) ** 2).clip(0))

    batch = quiet_days(network(days=18), (DAY % 7 >= 5) | (DAY.floor() == 15))
    sudden = during(16, 12, 3)
    result = run(quiet_days(batch, sudden))
    assert len(set(result((DAY.floor() == 15) & (pl.col("level") > 0), "cell_id"))) <= 1
    assert result.alarms(sudden)


def test_a_weekend_on_friday_and_saturday_is_found():
    assert not run(scaled(network(days=21), (DAY % 7).cast(int).is_in([4, 5]), 0.4)).alarms()
