import numpy as np
import polars as pl
import pytest

from cellwatch.errors import InputError, LimitError
from cellwatch.records.merge import stack
from cellwatch.training.period import learn_period
from tests.support.training import FEW_KPIS, assert_same_model, fit, history

CELL, TIME = pl.col("cell_id"), pl.col("timestamp")
DAY = 86_400


@pytest.fixture(scope="module")
def batch():
    return history()


@pytest.fixture(scope="module")
def model(batch):
    return fit(batch)


def kpis_of(model):
    return {kpi.name: kpi for kpi in model.groups["main"].detector.kpis}


def test_what_a_model_holds(batch, model):
    group = model.groups["main"]
    assert (model.period, model.records, model.notes) == (3600, batch.height, ())
    assert (model.first, model.last) == (batch["timestamp"].min(), batch["timestamp"].max())
    assert group.cells.equals(batch.select("cell_id", "site_id").unique().sort("cell_id"))
    means = batch.group_by("cell_id").agg(pl.mean(*FEW_KPIS)).sort("cell_id").drop("cell_id")
    np.testing.assert_allclose(group.usual, means.to_numpy(), rtol=1e-5)
    assert (group.reporting == 100).all()


def test_order_repeats_split_counters_and_jitter_change_nothing(batch, model):
    halves = stack([batch.drop(FEW_KPIS[2:]), batch.drop(FEW_KPIS[:2]), batch.head(100)])
    jitter = np.random.default_rng(0).integers(-10, 10, halves.height)
    assert_same_model(fit(halves.with_columns(TIME + jitter).sample(fraction=1, shuffle=True, seed=0)), model)
    assert_same_model(fit(batch.with_columns(TIME + 7 * 60)), model)


def test_wrong_dates_change_nothing(batch, model):
    strays = batch.head(2).with_columns(timestamp=pl.Series([0, 4_000_000_000]))
    assert_same_model(fit(stack([batch, strays])), model)
    lost = fit(stack([batch, stack([strays, batch.head(1)]).with_columns(cell_id=pl.lit("lost"))]))
    assert (lost.first, lost.last) == (model.first, model.last)
    assert lost.groups["main"].reporting[:6].all()


def test_the_last_correction_wins(batch, model):
    assert_same_model(fit(stack([batch.with_columns(pl.col("users") * 9), batch])), model)


def test_reporting_counts_only_periods_that_were_due(batch):
    first = batch["timestamp"].min()
    nightly, late, *_ = batch["cell_id"].unique().sort()
    absent = ((nightly == CELL) & (TIME % DAY < 3 * 3600)) | ((late == CELL) & (first + 4 * DAY > TIME))
    feed_gap = TIME.is_between(first + DAY, first + DAY + 6 * 3600)
    reporting = fit(batch.filter(~absent, ~feed_gap)).groups["main"].reporting
    assert reporting[0].tolist() == [0] * 3 + [100] * 21
    assert (reporting[1:] == 100).all()


def test_a_retired_cell_is_not_expected():
    batch = history(3, 21)
    gone = (batch["cell_id"].min() == CELL) & (batch["timestamp"].max() - 7 * DAY < TIME)
    assert fit(batch.filter(~gone)).groups["main"].reporting[:, 0].tolist() == [0, 100, 100]


def test_records_without_a_modelled_kpi_are_not_reports(batch):
    by_day = batch.with_columns(pl.when(TIME % DAY >= 5 * 3600).then("users"))
    reporting = fit(by_day, training={"kpis": "users"}).groups["main"].reporting
    assert reporting[0].tolist() == [0] * 5 + [100] * 19


@pytest.mark.parametrize("minutes", [1, 2, 5, 15, 30, 60])
def test_the_period_survives_gaps_and_jitter(minutes):
    rng = np.random.default_rng(0)
    times = np.tile(np.arange(300) * minutes * 60, 3) + rng.integers(-minutes, minutes + 1, 900)
    records = pl.DataFrame({"timestamp": times, "cell_id": np.repeat(["a", "b", "c"], 300)})
    assert learn_period(records.sample(fraction=0.5, seed=0)) == minutes * 60


def test_the_shorter_of_two_periods_is_taken():
    hourly = history(9, 1).with_columns(CELL + "h")
    assert learn_period(stack([hourly, history(3, 1, period=900)])) == 900


@pytest.mark.parametrize(("step", "message"), [(DAY, "1,440 minutes"), (10, "10 seconds")])
def test_other_periods_are_refused(step, message):
    with pytest.raises(InputError, match=message):
        learn_period(pl.DataFrame({"timestamp": np.arange(50) * step, "cell_id": "a"}))


@pytest.mark.parametrize("hours", [0, 1, 2, 5, 23])
def test_too_little_history_is_refused(batch, hours):
    with pytest.raises(InputError, match="Expected"):
        fit(batch.filter(batch["timestamp"].min() + hours * 3600 > TIME))


def test_a_group_with_too_little_does_not_stop_the_others(batch):
    brief = batch.filter(batch["cell_id"][0] != CELL).head(25).with_columns(CELL + "x", group=pl.lit("trial"))
    model = fit(stack([batch, brief, batch.head(1).with_columns(cell_id=pl.lit("stray"))]))
    assert list(model.groups) == ["main"]
    assert "fewer than 3 records: 1" in model.notes[0]
    assert "Group trial (5 cells) is not modelled" in model.notes[1]


def test_a_group_for_every_cell_is_refused():
    with pytest.raises(LimitError, match="at most 200 groups"):
        fit(history(201, 0.25).with_columns(group=CELL))


def test_the_inventory_renames_and_groups(batch, tmp_path):
    old, other, *_ = batch["cell_id"].unique().sort()
    (tmp_path / "cells.csv").write_text(f"cell_id,site_id,group,former_id\nnew,X,,{old}\n{other},,lte,\n")
    model = fit(batch.with_columns(site_id=pl.lit(None, pl.String)), inventory=tmp_path / "cells.csv")
    assert model.groups["lte"].cells["cell_id"].to_list() == [other]
    assert ("new", "X") in model.groups["main"].cells.rows()
    assert old not in model.groups["main"].cells["cell_id"]


def test_settings_correct_and_ignore_kpis(batch):
    model = fit(batch, kpis={"users": {"bad": "down", "least_change": 2}, "cqi*": {"ignore": True}, "usres": {}})
    assert list(kpis_of(model)) == FEW_KPIS[:4]
    assert (kpis_of(model)["users"].bad, kpis_of(model)["users"].least_change) == ("down", 2)
    assert model.notes == ("The settings for the KPI usres had no effect: no record has it.",)
    with pytest.raises(InputError, match="leave out all"):
        fit(batch, training={"kpis": ["nothing*"]})
    with pytest.raises(InputError, match="denominator"):
        fit(batch, kpis={"rrc_success_rate": {"denominator": "absent"}})


def counters(batch, attempts, successes):
    made = (pl.col("rrc_attempts") * pl.col("rrc_success_rate") / 100).round().fill_null(0)
    return batch.with_columns(made.alias(successes)).rename({"rrc_attempts": attempts}).drop("rrc_success_rate")


def test_a_ratio_of_counters(batch):
    batch = counters(batch, "c1", "c2").with_columns(c3=pl.col("c1") - pl.col("c2"))
    ratio = {"numerator": "c2", "denominator": ["c2", "c3"], "scale": 100}
    model = fit(batch, kpis={"access": ratio, "c*": {"ignore": True}, "other": {"numerator": "c9"}})
    group, access = model.groups["main"], kpis_of(model)["access"]
    assert (access.kind, access.full_scale, access.denominator) == ("rate", 100, "c2 + c3")
    assert group.inputs == ("users", "dl_volume_mb", "c2", "c3")
    raw = np.array([[1, 2, 3, 1], [1, 2, 0, 0], [1, np.inf, 3, np.nan]], np.float32)
    np.testing.assert_equal(group.values(raw), [[1, 2, 75, 4], [1, 2, np.nan, 0], [1, np.nan, np.nan, np.nan]])
    assert model.notes == ("The ratio other is not modelled: no record has c9.",)


def test_raw_counters_imply_a_success_rate(batch):
    kpis = kpis_of(fit(counters(batch, "RRC.ConnEstabAtt", "RRC.ConnEstabSucc")))
    rate = kpis["RRC.ConnEstabSucc / RRC.ConnEstabAtt (%)"]
    assert (rate.kind, rate.bad, rate.full_scale, rate.denominator) == ("rate", "down", 100, "RRC.ConnEstabAtt")


def test_of_many_counters_it_says_which_are_modelled_and_how_to_choose(batch):
    noise = np.random.default_rng(0).poisson(20, (batch.height, 300)).astype(float)
    wide = batch.hstack(pl.DataFrame(noise, [f"pmCounter{i}" for i in range(300)]))
    model = fit(wide, training={"max_kpis": 7}, kpis={"pmCounter250": {"bad": "up"}})
    assert list(kpis_of(model)) == [*FEW_KPIS, "pmCounter0", "pmCounter250"]
    assert "305 KPIs" in model.notes[0]
    assert "--kpi" in model.notes[0]
    assert len(kpis_of(fit(wide, training={"kpis": ["users", "pmCounter*99"]}))) == 4


def test_an_update_starts_from_the_active_mixture(model):
    later = history(seed=1)
    updated, afresh = (fit(later, model, training={"update": update}) for update in (True, False))
    assert updated.notes == ()
    assert not np.allclose(*(m.groups["main"].detector.mixture.means_ for m in (updated, afresh)))
    assert "fitted afresh" in fit(later.drop("users"), model, training={"update": True}).notes[0]
