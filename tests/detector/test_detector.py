"""The detector's contract: causal, repeatable, divisible, storable, and sound on odd input."""

import io
import json
from dataclasses import astuple, replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cellwatch.simulation.network import simulate
from cellwatch_models.detector import Detector, DetectorOptions, Level, Rows, TooLittleHistoryError
from cellwatch_models.detector.episodes import QUIET_PERIODS, find_episodes, fit_cuts
from cellwatch_models.detector.options import MODELS
from tests.support.detection import DAY, START, as_rows, asleep, changed, during, fit, network, run, scaled
from tests.support.training import blank

both_forms = pytest.mark.parametrize("pooled", [False, True])


@cache
def trained(pooled=False):
    """A detector, and rows with faults, gaps, missing values and a new cell."""
    batch = network(7, 18)
    live = blank(asleep(scaled(batch, during(14, 9, 5), 0.2), during(15, 3, 4, "c2")), 0.1).filter(DAY >= 14)
    return fit(batch.filter(pl.col("cell_id") != "c6"), pooled=pooled), as_rows(live.sample(fraction=0.9, seed=0))


def score(detector, rows):
    return detector.score(detector.initial_state(np.arange(7)), rows)


def assert_same(scores, others):
    for one, other in zip(scores, others, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)


@both_forms
def test_training_twice_gives_the_same_detector(pooled):
    np.testing.assert_equal(
        fit(network(7, 18).filter(pl.col("cell_id") != "c6"), pooled=pooled).to_arrays(), trained(pooled)[0].to_arrays()
    )


@both_forms
@given(seed=st.integers(0, 1000), calls=st.integers(2, 12))
def test_scores_do_not_depend_on_how_rows_are_cut_into_calls(pooled, seed, calls):
    detector, rows = trained(pooled)
    whole, rng = astuple(score(detector, rows)), np.random.default_rng(seed)
    call = np.concatenate([np.sort(rng.integers(calls, size=size)) for size in np.bincount(rows.cells)])
    state = detector.initial_state(np.arange(7))
    for number in range(calls):
        if rng.random() < 0.3:
            detector.advance(state, rows.take(call == number))
        else:
            assert_same(astuple(detector.score(state, rows.take(call == number))), [a[call == number] for a in whole])


def test_a_record_scores_the_same_alone_as_in_a_batch():
    detector, rows = trained()
    state = detector.initial_state(np.arange(7))
    alone = [detector.score(state, rows.take(slice(i, i + 1))).score[0] for i in range(200)]
    np.testing.assert_allclose(alone, score(detector, rows).score[:200], rtol=1e-5)


@both_forms
def test_a_saved_detector_scores_the_same(pooled):
    detector, rows = trained(pooled)
    meta, learned = detector.to_arrays()
    np.savez(file := io.BytesIO(), **learned)
    loaded = Detector.from_arrays(json.loads(json.dumps(meta)), dict(np.load(io.BytesIO(file.getvalue()))))
    assert (loaded.kpis, loaded.summary, loaded.options) == (detector.kpis, detector.summary, detector.options)
    assert_same(astuple(score(loaded, rows)), astuple(score(detector, rows)))


def test_a_newer_or_damaged_detector_is_refused():
    meta, learned = trained()[0].to_arrays()
    with pytest.raises(ValueError, match="format 99"):
        Detector.from_arrays(meta | {"format": 99}, learned)
    del learned["baselines.profiles.shape"]
    with pytest.raises(ValueError, match="damaged"):
        Detector.from_arrays(meta, learned)


def test_shards_profile_join_and_select_to_the_same_cells():
    detector, rows = trained()
    history = as_rows(network(7, 18).filter(DAY < 14, pl.col("cell_id") != "c6"))
    shards = [history.take(history.cells // 2 == shard) for shard in range(3)]
    shared = detector.select(np.arange(0))
    joined = Detector.joined([shared.profiled(replace(shard, cells=shard.cells % 2)) for shard in shards])
    assert (shared.n_cells, joined.n_cells) == (0, 6)
    assert_same(astuple(score(joined, rows)), astuple(score(detector, rows)))

    third = rows.take(rows.cells == 3)
    alone = score(detector.select(np.array([3])), replace(third, cells=third.cells * 0))
    assert_same(astuple(alone), astuple(score(detector, third)))


def test_a_warm_start_updates_a_copy_of_the_mixture():
    detector, _ = trained()
    before = detector.mixture.means_.copy()
    rows = as_rows(network(seed=1).filter(DAY < 14))
    updated = Detector.fit(rows, detector.kpis, 3600, detector.options, warm_start=detector)
    np.testing.assert_equal(detector.mixture.means_, before)
    assert 0 < np.abs(updated.mixture.means_ - before).mean() < 0.2


@both_forms
@given(
    values=arrays(np.float32, (30, 8), elements=st.floats(width=32) | st.sampled_from([0, 1, 100])),
    cell=st.sampled_from([0, 6]),
)
def test_any_values_give_finite_scores_and_leave_the_cell_usable(pooled, values, cell):
    detector, rows = trained(pooled)
    times = START + 13 * 86_400 + 3600 * np.arange(-6, 24)
    state, wild = detector.initial_state(np.arange(7)), Rows(np.full(30, cell), times, times, values)
    for scores in (detector.score(state, wild), detector.score(state, rows)):
        assert np.isfinite([scores.score, scores.log_likelihood]).all()
        assert (scores.score >= 0).all()
        assert (scores.blame >= 0).all()
        assert not (scores.low > scores.high).any()
    detector.rebaseline(state, wild)
    assert np.isfinite(detector.score(state, rows).score).all()


@pytest.mark.parametrize("wild", [3e38, -3e38, 1e12])
def test_a_wild_value_in_the_history_or_live_does_not_blind_its_cell(wild):
    batch = network()
    batch = changed(batch, during(3, 11) | during(14, 2), **dict.fromkeys(batch.columns[5:-1], wild))
    fault = during(15, 11, 2)
    result = run(scaled(batch, fault, 0.2))
    assert result.alarms(DAY > 14.2) == result.alarms(fault) == 2


def test_usual_ranges_hold_most_values_and_stay_physical():
    frame = run(network(days=21)).frame
    for name in network().columns[5:]:
        assert frame[name].is_between(frame[f"low:{name}"], frame[f"high:{name}"]).mean() > 0.9
    assert (frame["high:users"] / frame["low:users"]).median() < 1.7
    assert frame["high:rrc_success_rate"].max() <= frame["high:availability"].max() == 100
    assert frame["low:drop_rate"].min() >= 0


@pytest.mark.parametrize("model", MODELS)
@both_forms
def test_every_model_trains_and_finds_a_grave_fault(model, pooled):
    batch = changed(network(), during(14, 12, 2), rssi_dbm=-95)
    result = run(batch, fit(batch, model=model, pooled=pooled))
    assert result(during(14, 12, 2), "top_kpi") == ["rssi_dbm"] * 2
    assert result.alarms(during(14, 12, 2)) == 2 >= result.alarms() - 1


def test_the_pooled_form_alarms_exactly_below_its_hourly_thresholds():
    batch = network(days=40)
    detector = fit(batch, pooled=True, warnings_per_day=3, criticals_per_day=0.5)
    rows = as_rows(batch.filter(DAY >= 14))
    scores = score(detector, rows)
    below = scores.log_likelihood < np.array(detector.summary.warning_log_likelihood)[rows.local_times // 3600 % 24]
    assert below.any()
    np.testing.assert_equal(scores.level > Level.NORMAL, below)


@pytest.mark.parametrize("minutes", [1, 2, 5, 7, 10, 20, 30, 45, 60])
def test_any_period_works(minutes):
    batch = network(2, 8, 60 * minutes)
    fault = during(7, 12, 2)
    result = run(scaled(batch, fault, 0.2), fit(batch, 60 * minutes, 7), 7)
    assert result.alarms() == result.alarms(fault) == len(result(fault))


@pytest.mark.parametrize("name", ["users", "value", "rrc_success_rate", "rssi_dbm", "availability"])
def test_one_kpi_of_one_cell_is_enough(name):
    batch = network(1).with_columns(value="dl_volume_mb")
    fault = during(15, 12, 2)
    batch = changed(batch.select(*batch.columns[:5], name), fault, **{name: pl.col(name) * 0.2})
    result = run(batch)
    assert result.alarms() == result.alarms(fault) == 2


@pytest.mark.parametrize("days", [1.5, 2, 3])
@pytest.mark.parametrize("period", [900, 3600])
def test_a_short_history_trains_a_usable_detector(days, period):
    batch = network(days=days + 2, period=period)
    fault = during(4 if days == 3 else 3, 11, 2)
    result = run(scaled(batch, fault, 0.15), fit(batch, period, days), days)
    assert result.alarms(fault)
    assert result.alarms(~fault) <= 1


def test_a_day_of_history_is_refused():
    with pytest.raises(TooLittleHistoryError, match="at least 36 hours"):
        fit(network(days=1))


def test_a_network_that_never_changes_trains_and_notices_a_change():
    batch = network()
    batch = changed(batch, True, **dict.fromkeys(batch.columns[5:], 100))
    result = run(changed(batch, during(14, 3), users=20))
    assert result.alarms() == result.alarms(during(14, 3)) == 1


def test_mismatched_input_is_refused_before_it_reaches_compiled_code():
    detector, rows = trained()
    state = detector.initial_state(np.arange(7))
    for bad_state, bad_rows in [
        (state[:3], rows),
        (state[:, :-1], rows),
        (state, replace(rows, values=rows.values[:, 1:])),
    ]:
        with pytest.raises(ValueError, match="Expected"):
            detector.score(bad_state, bad_rows)


def test_a_cell_takes_little_memory():
    batch = simulate(4, 3).with_columns(cell_id="c" + (pl.col("cell_id").rank("dense") - 1).cast(pl.String))
    detector = fit(batch.with_columns(pl.col("timestamp") - pl.col("timestamp").min() + START), 900)
    assert detector.initial_state(np.arange(1)).nbytes <= 900
    assert sum(array[0].nbytes for array in detector.baselines.profiles) <= 3900


@given(st.lists(st.sampled_from([0.0, 7.0, 12.0]), max_size=40))
def test_episodes_follow_the_rule_of_quiet_periods(scores):
    opened, quiet = 0, QUIET_PERIODS
    for value in scores:
        opened += value >= 10 and quiet >= QUIET_PERIODS
        quiet = 0 if value >= 10 or (value >= 6 and quiet < QUIET_PERIODS) else quiet + 1
    assert len(find_episodes(np.zeros(len(scores), int), np.array(scores), 10)[0]) == opened


def test_cuts_reach_beyond_the_sample():
    scores = np.random.default_rng(0).exponential(1.5, 200_000)
    warning, critical = fit_cuts(np.zeros(len(scores), int), scores, 10, 1)
    assert len(scores) * np.exp(-np.array([warning, critical]) / 1.5) == pytest.approx([10, 1], rel=0.6)


def test_the_budget_follows_the_size_of_the_network():
    assert [DetectorOptions().budget(cells) for cells in (20, 3000, 30_000)] == [(1, 0.2), (8, 2), (80, 2)]
