from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwatch.operations.heat import Grade, grade_cells
from cellwatch.reports.charts.heat import runs, ticks
from cellwatch.reports.charts.series import Stretch, kpi_chart
from cellwatch.reports.wording import duration, figure
from cellwatch.reports.zone import Zone

PERIOD = 900
SUMMER_NOON = int(datetime(2026, 7, 1, 12, tzinfo=UTC).timestamp())


def traces(periods, values):
    frame = pl.DataFrame({"timestamp": [PERIOD * period for period in periods], "observed:x": values})
    frame = frame.cast({"observed:x": pl.Float64}).with_columns(**{"low:x": 1.0, "high:x": 2.0})
    stretch = Stretch(frame, 0, PERIOD * (max(periods) + 1), PERIOD, Zone(None))
    return {trace["name"]: trace for trace in kpi_chart(stretch, "x").data}


def test_a_gap_breaks_the_line_and_the_band_and_a_lone_record_shows():
    drawn = traces([0, 1, 5, 9, 10], [1, 2, 3, 4, 5])
    assert drawn["Observed"]["y"] == [1, 2, None, 3, None, 4, 5]
    assert [size > 0 for size in drawn["Observed"]["marker"]["size"]] == [False] * 3 + [True] + [False] * 3
    assert drawn["Usual range"]["y"] == [2, 2, 1, 1, None, 2, 1, None, 2, 2, 1, 1, None]


@given(st.integers(2_000, 40_000), st.data())
def test_a_long_range_is_thinned_but_keeps_every_peak_and_dip(count, data):
    peak, dip = data.draw(st.lists(st.integers(0, count - 1), min_size=2, max_size=2, unique=True))
    values = pl.repeat(5.0, count, eager=True).scatter([peak], 99).scatter([dip], -7)
    drawn = traces(range(count), values)["Observed"]["y"]
    assert (min(drawn), max(drawn)) == (-7, 99)
    assert len(drawn) <= 1_502


@given(st.dictionaries(st.integers(0, 999), st.sampled_from(["normal", "warning", "critical"]), min_size=1))
def test_a_heat_column_shows_the_worst_of_its_records(levels):
    scores = pl.DataFrame({"timestamp": [PERIOD * period for period in levels], "level": list(levels.values())})
    scores = scores.with_columns(cell_id=pl.lit("a"), group=pl.lit("g"), score=1.0)
    heat = grade_cells(scores, ["absent", "a"], {"g": 10}, PERIOD, (0, 1000 * PERIOD))
    expected = [Grade.MISSING] * heat.columns
    for period, level in levels.items():
        column = (PERIOD * period - heat.start) // heat.step
        expected[column] = max(expected[column], Grade[level.upper()])
    absent, row = heat.rows
    assert (row.grades, set(absent.grades)) == (expected, {Grade.MISSING})
    assert row.abnormal_seconds == PERIOD * sum(level != "normal" for level in levels.values())
    assert sum(run.columns for run in runs(heat, row, Zone(None))) == heat.columns
    assert all(0 <= place < 100 for place, _ in ticks(heat, Zone(None)))


@pytest.mark.parametrize(
    ("tz", "label", "shown"),
    [
        (None, "network local time", "12:00"),
        (UTC, "UTC", "12:00"),
        (timezone(timedelta(hours=5, minutes=30)), "UTC+05:30", "17:30"),
        (ZoneInfo("Europe/Madrid"), "Europe/Madrid", "14:00"),
    ],
)
def test_text_and_axes_agree_on_the_zone(tz, label, shown):
    zone = Zone(tz)
    assert (zone.label, f"{zone.local(SUMMER_NOON):%H:%M}") == (label, shown)
    assert zone.axis(pl.Series([SUMMER_NOON])) == [f"2026-07-01 {shown}"]


def test_a_wall_clock_time_is_never_called_network_local_time():
    assert Zone.label_of(Zone(None).local(datetime.now(UTC))) == "UTC"


def test_figures_and_lengths_read_well():
    values = [None, 0.00543, 99.96, 28_924.2, 113_607_008, -3e30]
    assert list(map(figure, values)) == ["empty", "0.00543", "99.96", "28,924", "113.6M", "-3.000e+30"]
    lengths = [duration(length).replace("\xa0", " ") for length in (10, 900, 8100, 86_400, 183_600)]
    assert lengths == ["under a minute", "15 min", "2 h 15 min", "1 day", "2 days 3 h"]


def test_a_band_that_reaches_zero_at_night_does_not_hide_a_small_fall_in_a_rate():
    rates = {"observed:x": [99.9, 99.9, 99.8, 97.0], "low:x": [0.0, 99.5, 99.5, 99.5], "high:x": [100.0] * 4}
    frame = pl.DataFrame({"timestamp": range(0, 4 * PERIOD, PERIOD), **rates})
    bottom, top = kpi_chart(Stretch(frame, 0, 4 * PERIOD, PERIOD, Zone(None)), "x").layout["yaxis"]["range"]
    assert 90 < bottom < 97
    assert 100 <= top < 101
