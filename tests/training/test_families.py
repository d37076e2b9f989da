import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwatch.records.merge import stack
from cellwatch.scoring.groups import assign_groups
from cellwatch.training.families import find_families
from cellwatch.training.spool import Spool
from tests.support.training import blank, fit, history

SHARED = ["availability", "users"]
HUAWEI = [f"L.Counter.{i}" for i in range(10)]
ERICSSON = [f"pmCounter{i}" for i in range(8)]


def cells(prefix, count, kpis, group=None, periods=1):
    ids = [f"{prefix}{i}" for i in range(count)] * periods
    return pl.DataFrame({"timestamp": np.arange(len(ids)) + 1_800_000_000}).with_columns(
        pl.lit(None, pl.Int32).alias("utc_offset"),
        pl.Series("cell_id", ids),
        pl.lit(None, pl.String).alias("site_id"),
        pl.lit(group, pl.String).alias("group"),
        *(pl.lit(1.0).alias(name) for name in kpis),
    )


def families(*batches, earlier=None):
    spool = Spool()
    spool.add(stack(batches))
    found = find_families(spool.census(), earlier or {})
    return {family.name: "".join(sorted({cell[0] for cell in family.cells["cell_id"]})) for family in found}


@given(st.integers(0, 1000), st.floats(0, 0.6))
def test_vendors_stay_apart_through_blanks_and_shared_names(seed, share):
    feed = stack([cells("h", 20, SHARED + HUAWEI, periods=12), cells("e", 9, SHARED + ERICSSON, periods=12)])
    assert families(blank(feed, share, seed)) == {"huawei-lte": "h", "ericsson": "e"}


@given(st.integers(0, 1000))
def test_cells_that_each_lack_a_third_of_the_kpis_are_one_group(seed):
    assert families(blank(cells("h", 60, SHARED + HUAWEI + ERICSSON), 1 / 3, seed)) == {"main": "h"}


def test_idle_cells_join_their_vendor_and_swapped_cells_bridge_nothing():
    feed = (
        cells("h", 20, HUAWEI),
        cells("e", 9, ERICSSON),
        cells("i", 5, ERICSSON[:3]),
        cells("s", 2, HUAWEI + ERICSSON),
    )
    assert families(*feed) == {"huawei-lte": "hs", "ericsson": "ei"}


def test_a_cell_that_changed_vendor_is_with_its_new_one():
    before = cells("s", 1, HUAWEI).with_columns(pl.col("timestamp") - 2 * 86_400)
    spool = Spool()
    spool.add(stack([before, cells("h", 20, HUAWEI), cells("e", 9, ERICSSON), cells("s", 1, ERICSSON)]))
    ericsson = find_families(spool.census(), {})[1]
    assert ("s0" in ericsson.cells["cell_id"], ericsson.kpis) == (True, tuple(ERICSSON))


def test_a_cell_that_is_down_stays_with_its_vendor():
    before = cells("d", 1, SHARED + ERICSSON).with_columns(pl.col("timestamp") - 2 * 86_400)
    feed = before, cells("h", 20, SHARED + HUAWEI), cells("e", 9, SHARED + ERICSSON), cells("d", 1, ["availability"])
    assert families(*feed) == {"huawei-lte": "h", "ericsson": "de"}


def test_named_groups_stand_and_draw_in_cells_like_theirs():
    feed = (
        cells("a", 10, HUAWEI, "north"),
        cells("b", 2, HUAWEI, "south"),
        cells("c", 9, HUAWEI),
        cells("e", 1, ERICSSON),
    )
    assert families(*feed) == {"north": "ac", "south": "b", "main": "e"}
    assert families(*feed[1:3]) == {"main": "c", "south": "b"}


def test_names_are_readable_and_outlast_changes():
    feed = cells("a", 3, ["nr_users", "nr_volume"]), cells("b", 2, ["Calls Dropped", "TCH traffic"])
    assert families(*feed) == {"nr": "a", "calls-dropped": "b"}
    assert families(*feed, earlier={"main": ["TCH traffic"], "nr": ["gone"]}) == {"nr-2": "a", "main": "b"}


@pytest.fixture(scope="module")
def two_vendors():
    first, second = history(6), history(3, seed=1).with_columns(pl.col("cell_id") + "b")
    feed = stack([first, second.rename({name: f"nr_{name}" for name in second.columns[6:]})])
    return feed, fit(blank(feed, 0.2))


def test_each_group_has_its_own_catalogue(two_vendors):
    _, model = two_vendors
    assert [(group.cells.height, len(group.inputs)) for group in model.groups.values()] == [(6, 5), (3, 5)]
    budgets = [group.detector.summary.warnings_per_day for group in model.groups.values()]
    assert budgets == pytest.approx([0.3, 0.15])
    assert model.groups["nr"].detector.kpis[3].denominator == "nr_rrc_attempts"


def test_new_cells_are_assigned_by_name_or_by_kpis(two_vendors):
    _, model = two_vendors
    largest = next(iter(model.groups))
    batch = stack(
        [
            cells("a", 1, ["users", "nr_cqi_mean"]),
            cells("b", 1, ["users"]),
            cells("c", 1, ["cqi_mean"], "nr"),
            cells("d", 1, ["nr_cqi_mean"], "unheard of"),
            cells("e", 1, ["users", *HUAWEI]),
            cells("f", 1, []),
        ]
    )
    assert assign_groups(batch, model).to_list() == ["nr", largest, "nr", "nr", None, None]
    assert assign_groups(cells("f", 1, []), model).to_list() == [None]
    assert assign_groups(batch.clear(), model).to_list() == []
