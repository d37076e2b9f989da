from collections import Counter
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from cellwatch.errors import InputError
from cellwatch.records.batch import kpi_names
from cellwatch.simulation.counters import KPIS
from cellwatch.simulation.faults import PROTOCOL_KINDS, apply_fault, plant
from cellwatch.simulation.network import simulate
from cellwatch_models.detector.catalogue import infer_catalogue

HOUR = 3600
HEALTHY = simulate(90, 10, period=HOUR, start=datetime(2025, 3, 3))
PLANTED, FAULTS = plant(HEALTHY, KPIS, HOUR, seed=0)
START = HEALTHY["timestamp"].min()
CELL = HEALTHY.sort("users")["cell_id"][-1]


def inside(batch, cell, start, end):
    return batch.filter(pl.col("cell_id") == cell, pl.col("timestamp").is_between(start, end, "left"))


def before_and_after(kind):
    faults = [fault for fault in FAULTS if fault.kind == kind]
    assert len(faults) > 10
    return [[inside(batch, f.cell_id, f.start, f.end) for batch in (HEALTHY, PLANTED)] for f in faults]


def test_the_schedule_follows_the_protocol():
    assert {fault.kind for fault in FAULTS} == set(PROTOCOL_KINDS)
    assert {(fault.end - fault.start) / HOUR for fault in FAULTS} == set(range(2, 9))
    windows = Counter((fault.cell_id, (fault.start - START) // (120 * HOUR)) for fault in FAULTS)
    assert set(windows.values()) == {1}
    busy = HEALTHY.group_by("cell_id").agg(pl.col("users").median()).filter(pl.col("users") > 3)["cell_id"]
    assert all(windows[cell, window] for cell in busy for window in (0, 1))
    assert min(inside(HEALTHY, f.cell_id, f.start, f.end)["users"].mean() for f in FAULTS) >= 2


@settings(max_examples=8)
@given(st.integers(0, 1000), st.floats(0.6, 1))
def test_the_labels_say_exactly_what_changed_even_in_shuffled_records_with_gaps(seed, share):
    healthy = HEALTHY.filter(pl.col("cell_id") < "S0006").sample(fraction=share, shuffle=True, seed=seed)
    untouched = healthy.write_csv()
    planted, faults = plant(healthy, KPIS, HOUR, seed=seed, since=START + 48 * HOUR)
    assert healthy.write_csv() == untouched
    differs = healthy.with_columns(healthy[name].ne_missing(planted[name]) for name in kpi_names(healthy))
    labelled = 0
    for fault in faults:
        span = inside(differs, fault.cell_id, fault.start, fault.end).select(kpi_names(healthy))
        assert fault.kpis == tuple(column.name for column in span if column.any())
        assert fault.start >= START + 48 * HOUR
        labelled += span.to_numpy().sum()
    assert labelled == differs.select(kpi_names(healthy)).to_numpy().sum() > 0


def test_a_seed_gives_the_same_faults_again():
    again, faults = plant(HEALTHY, KPIS, HOUR, seed=0)
    assert_frame_equal(again, PLANTED)
    assert faults == FAULTS != plant(HEALTHY, KPIS, HOUR, seed=1)[1]


def test_a_sleeping_cell_claims_to_be_up():
    for _, after in before_and_after("sleeping"):
        assert set(after.select("users", "dl_volume_mb", "ho_attempts", "availability").rows()) == {(0, 0, 0, 100)}
        assert set(after.select("rrc_success_rate", "cqi_mean", "dl_throughput_mbps").rows()) == {(None,) * 3}


@pytest.mark.parametrize(
    ("kind", "kpi", "low", "high"),
    [
        ("traffic_loss", "dl_volume_mb", 0.1, 0.4),
        ("surge", "dl_volume_mb", 2.5, 5),
        ("interference", "dl_throughput_mbps", 0.3, 0.7),
    ],
)
def test_factors_lie_in_their_ranges(kind, kpi, low, high):
    for before, after in before_and_after(kind):
        assert low <= after[kpi].sum() / before[kpi].sum() <= high
        assert after["dl_prb_used"].max() <= 100
        assert (after["rrc_attempts"] % 1 == 0).all()


@pytest.mark.parametrize(
    ("kind", "strength", "changes"),
    [
        ("access", 0, {"rrc_success_rate": -1, "erab_success_rate": -1}),
        ("access", 1, {"rrc_success_rate": -8, "erab_success_rate": -8}),
        ("drops", 0, {"erab_drop_rate": 0.3}),
        ("drops", 1, {"erab_drop_rate": 3}),
        ("interference", 0, {"cqi_mean": -1.5}),
        ("interference", 1, {"cqi_mean": -3.5}),
    ],
)
def test_shifts_span_their_ranges(kind, strength, changes):
    span = CELL, START, START + 100 * HOUR
    after = inside(apply_fault(HEALTHY, KPIS, HOUR, kind, [CELL], *span[1:], strength=strength), *span)
    shifts = {name: (after[name] - inside(HEALTHY, *span)[name]).mean() for name in kpi_names(HEALTHY)}
    moved = {name: shift for name, shift in shifts.items() if shift and "throughput" not in name}
    assert moved == pytest.approx(changes, rel=0.05)


def test_copied_records_are_real_ones():
    names = kpi_names(HEALTHY)
    for _, after in before_and_after("wrong_hour"):
        earlier = after.select("cell_id", pl.col("timestamp") - 12 * HOUR)
        assert_frame_equal(earlier.join(HEALTHY, earlier.columns, maintain_order="left")[names], after[names])
    for _, after in before_and_after("swapped"):
        donors = after.join(HEALTHY, ["timestamp", *names], nulls_equal=True)["cell_id_right"]
        assert donors.to_list() == [donors[0]] * len(after) != after["cell_id"].to_list()


def test_outage_and_silence():
    span = START + HOUR, START + 4 * HOUR
    down = inside(apply_fault(HEALTHY, KPIS, HOUR, "outage", [CELL], *span), CELL, *span)
    assert down.select("availability", "users").rows() == [(0, None)] * 3
    silent = apply_fault(HEALTHY, KPIS, HOUR, "silent", [CELL, "no-such-cell"], *span)
    assert (len(silent), len(inside(silent, CELL, *span))) == (len(HEALTHY) - 3, 0)


def test_a_fault_outside_the_batch_changes_nothing():
    assert_frame_equal(apply_fault(HEALTHY, KPIS, HOUR, "sleeping", [CELL], 0, START), HEALTHY)
    assert_frame_equal(apply_fault(HEALTHY, KPIS, HOUR, "sleeping", [], START, START + HOUR), HEALTHY)


def test_kinds_that_the_kpis_cannot_show_are_left_out():
    names = ["dl_volume_mb", "erab_drop_rate"]
    batch = HEALTHY.select("timestamp", "cell_id", *names)
    kpis = infer_catalogue(names, batch.select(names).to_numpy(), HOUR)
    assert set(PROTOCOL_KINDS) - {f.kind for f in plant(batch, kpis, HOUR, seed=0)[1]} == {"access", "interference"}
    with pytest.raises(InputError, match="outage"):
        apply_fault(batch, kpis, HOUR, "outage", [CELL], START, START + HOUR)
