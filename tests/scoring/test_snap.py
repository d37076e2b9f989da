import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwatch.scoring.model import snap

TEN = 1_772_445_600


def snapped(timestamp, offset, period):
    batch = pl.DataFrame([(timestamp, offset)], {"timestamp": pl.Int64, "utc_offset": pl.Int32}, orient="row")
    return snap(batch, period)["timestamp"][0]


@pytest.mark.parametrize(("seconds", "start"), [(0, 0), (7 * 60, 0), (14 * 60, 0), (898, 900), (903, 900), (-2, 0)])
def test_quarter_hours(seconds, start):
    assert snapped(TEN + seconds, None, 900) == TEN + start


def test_hours_are_local_ones():
    assert snapped(TEN + 1800, 19_800, 3600) == TEN + 1800
    assert snapped(TEN + 3700, 19_800, 3600) == TEN + 1800


@given(st.integers(-(10**9), 4 * 10**9), st.none() | st.integers(-48, 56).map(lambda n: 900 * n), st.integers(1, 60))
def test_snapping_lands_on_the_grid_and_stays_there(timestamp, offset, minutes):
    period = 60 * minutes
    start = snapped(timestamp, offset, period)
    assert (start + (offset or 0)) % period == 0
    assert -period / 16 <= timestamp - start < period
    assert snapped(start, offset, period) == start
