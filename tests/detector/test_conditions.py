"""Outages, sleeping cells and planned downtime, and what only looks like them."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from cellwatch_models.detector import Condition, Level
from tests.support.detection import (
    CELL,
    DAY,
    HOUR,
    NEEDS_USERS,
    TRAFFIC,
    asleep,
    changed,
    during,
    fit,
    network,
    run,
    scaled,
)

FAULT = during(14, 10, 4)
OURS = pl.col("cell_id") == CELL


@cache
def healthy():
    batch = network().with_columns(energy_saving_seconds=0.0, dl_prb_utilisation=3 + pl.col("users") / 2)
    return batch, fit(batch)


def test_a_busy_cell_at_zero_is_critical_at_once_and_quiet_as_soon_as_it_recovers():
    batch, detector = healthy()
    result = run(asleep(batch, FAULT), detector)
    assert result(FAULT) == [Level.CRITICAL] * 4
    assert result(FAULT, "condition") == [Condition.SLEEPING] * 4
    assert result(FAULT, "top_kpi") == ["users"] * 4
    assert result(FAULT, "expected:users") == pytest.approx(batch.filter(FAULT)["users"].to_list(), rel=0.3)
    assert not any(result(during(14, 14, 3), "lingering"))


@pytest.mark.parametrize("fault", [{"rrc_success_rate": 50}, {"rssi_dbm": -90}, {"users": 1000}])
def test_a_score_does_not_linger_after_a_long_fault(fault):
    batch, detector = healthy()
    result = run(changed(batch, during(14, 0, 24), **fault), detector)
    assert result.alarms(during(14, 0, 24)) == 24
    assert not any(result(during(15, 0, 4), "lingering"))


def test_a_worse_fault_scores_higher():
    batch, detector = healthy()
    scores = [
        run(changed(batch, FAULT, rrc_success_rate=rate), detector)(FAULT, "score")[0] for rate in (99, 97, 90, 10)
    ]
    assert np.all(np.diff(scores) > 1)


@pytest.mark.parametrize("traffic", [0, None])
@pytest.mark.parametrize("cell", [CELL, "c6"])
def test_no_availability_is_an_outage_even_in_a_new_cell(traffic, cell):
    batch, detector = healthy()
    batch = pl.concat([batch, batch.filter(OURS).with_columns(cell_id=pl.lit("c6"))])
    fault = during(14, 10, 4, cell)
    result = run(changed(asleep(batch, fault, traffic), fault, availability=0), detector)
    assert result.frame.filter(fault).select("condition", "level", "top_kpi").unique().rows() == [
        (Condition.OUTAGE, Level.CRITICAL, "availability")
    ]


@pytest.mark.parametrize(("share", "traffic"), [(1, 0), (1, None), (0.4, 0.6)])
def test_planned_downtime_is_normal_and_teaches_nothing(share, traffic):
    batch, detector = healthy()
    planned = during(14, 0, 36)
    batch = asleep(batch, planned, traffic) if share == 1 else scaled(batch, planned, traffic)
    batch = changed(batch, planned, availability=100 * (1 - share), energy_saving_seconds=3600 * share)
    result, without = run(batch, detector), run(batch.filter(~planned), detector)
    assert set(result(planned, "condition")) == {Condition.PLANNED}
    assert not result.alarms()
    assert result(OURS & ~planned, "expected:users") == pytest.approx(without(OURS, "expected:users"))


def test_a_little_energy_saving_does_not_excuse_a_dead_cell():
    batch, detector = healthy()
    result = run(changed(asleep(batch, FAULT), FAULT, energy_saving_seconds=300), detector)
    assert result(FAULT, "condition") == [Condition.SLEEPING] * 4


def test_traffic_that_stays_empty_is_sleeping():
    batch, detector = healthy()
    result = run(changed(asleep(batch, FAULT, None), FAULT, dl_prb_utilisation=None), detector)
    assert result(FAULT, "condition") == [Condition.SERVING] + [Condition.SLEEPING] * 3


@pytest.mark.parametrize("sent", [["users"], TRAFFIC, NEEDS_USERS, ["rrc_attempts"], ["dl_prb_utilisation"], ["cqi"]])
def test_a_counter_group_alone_is_no_fault(sent):
    batch, detector = healthy()
    result = run(changed(batch, DAY > 14.3, **{name: None for name in batch.columns[5:] if name not in sent}), detector)
    assert not result.alarms()


@pytest.mark.parametrize("period", [900, 3600])
def test_a_cell_that_sleeps_at_low_load_on_some_nights_is_left_alone(period):
    nights = DAY.cast(int).is_in([1, 4, 5, 9, 12, 14, 15]) & HOUR.is_between(1 + DAY.floor() % 2, 5)
    batch = asleep(network(period=period), OURS & nights)
    assert not run(batch, fit(batch, period)).alarms()


def test_a_cell_that_closes_at_weekends_is_missed_only_on_weekdays():
    batch = asleep(network(days=21), (OURS & (DAY % 7 >= 5)) | FAULT)
    result = run(batch)
    assert result.alarms() == result.alarms(FAULT) == 4


def test_one_fault_in_the_history_is_no_habit():
    result = run(asleep(network(), during(3, 9, 8) | FAULT))
    assert result(FAULT, "condition") == [Condition.SLEEPING] * 4


def test_a_dead_cell_stays_dead_through_the_hours_it_would_have_slept():
    dead = during(14, 20, 16)
    result = run(asleep(network(), (OURS & (HOUR < 5)) | dead))
    assert result(dead, "condition") == [Condition.SLEEPING] * 16


def test_a_cell_that_sleeps_at_times_is_still_missed_when_it_stops_under_load():
    batch = scaled(network(), during(2, 11) | during(8, 11), 0.2)
    result = run(asleep(batch, during(2, 12, 2) | during(8, 12, 2) | during(14, 12, 2)))
    assert result(during(14, 12, 2), "condition") == [Condition.SLEEPING] * 2
