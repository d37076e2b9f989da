"""One cell over time: a KPI against its usual range, and the score against its thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import polars as pl

from cellwatch.reports.charts.figure import (
    ALERT_MARKS,
    BAND,
    LINE,
    MUTED,
    SHADE,
    Figure,
    Json,
    make_figure,
    numbers,
    plain,
    time_axis,
)
from cellwatch.reports.zone import Zone
from cellwatch_models.detector import Summary

_MOST_POINTS, _CROWDED = 1_500, 400
_MOST_SHADES = 100
_SCORE_HEADROOM = 4
_TIME = pl.col("timestamp")


@dataclass(frozen=True)
class Stretch:
    """A cell's records between two timestamps, as `operations.cells.with_scores` gives them."""

    frame: pl.DataFrame
    start: int
    end: int
    period: int
    zone: Zone
    shaded: Sequence[tuple[int, int]] = ()

    @property
    def kpis(self) -> list[str]:
        """Those that it has any value of."""
        columns = (column for column in self.frame.iter_columns() if column.name.startswith("observed:"))
        return [column.name.removeprefix("observed:") for column in columns if column.count()]

    def column(self, name: str) -> pl.Series:
        return self.frame.get_column(name, default=pl.repeat(None, len(self.frame), dtype=pl.Float64, eager=True))


def kpi_chart(stretch: Stretch, kpi: str) -> Figure:
    parts = {part: stretch.column(f"{part}:{kpi}") for part in ("observed", "expected", "low", "high")}
    points = _drawable(stretch, pl.DataFrame({"timestamp": stretch.frame["timestamp"], **parts}), "observed")
    times = stretch.zone.axis(points["timestamp"])
    expected = {
        "name": "Expected",
        "x": times,
        "y": numbers(points["expected"]),
        "mode": "lines",
        "line": {"color": MUTED, "width": 1, "dash": "dot"},
        "hovertemplate": "%{y:,.5~r}",
    }
    observed = _line(times, points["observed"]) | {"name": "Observed", "hovertemplate": "%{y:,.5~r}"}
    data = [_band(points, stretch.zone), expected, observed]
    return _over_time(f"{kpi} against its usual range", data, stretch, _value_axis(points))


def score_chart(stretch: Stretch, summary: Summary) -> Figure:
    points = _drawable(stretch, stretch.frame["timestamp", "score", "level", "top_kpi"], "score")
    highest = max(filter(None, points["score"]), default=0)
    top = min(max(highest, 1.2 * summary.critical_score), _SCORE_HEADROOM * summary.critical_score)
    times = stretch.zone.axis(points["timestamp"])
    notes = [
        "" if score is None else plain(f"{score:.1f}, {level}" + (f": {kpi}" if kpi and level in ALERT_MARKS else ""))
        for score, level, kpi in points["score", "level", "top_kpi"].iter_rows()
    ]
    data = [
        _line(times, points["score"].clip(None, top)) | {"name": "Score", "text": notes, "hovertemplate": "%{text}"}
    ]
    labels = []
    ends = stretch.zone.axis(pl.Series([stretch.start, stretch.end]))
    for level, value, dash in [("warning", summary.warning_score, "dot"), ("critical", summary.critical_score, "dash")]:
        line = {"color": ALERT_MARKS[level]["color"], "width": 1.5, "dash": dash}
        data.append({"name": level, "x": ends, "y": [value] * 2, "mode": "lines", "line": line, "hoverinfo": "skip"})
        place = {"xref": "paper", "x": 0, "xanchor": "left", "y": value, "showarrow": False}
        side = "top" if level == "warning" else "bottom"
        labels.append(place | {"text": f"{level} {value:.1f}", "yanchor": side, "font": {"color": f"var(--{level})"}})
    if highest > top:
        place = {"xref": "paper", "x": 0, "xanchor": "left", "y": top, "showarrow": False}
        labels.append(place | {"text": f"cut off here; the peak is {highest:,.0f}"})
    y = {"range": [0, 1.08 * top]}
    return _over_time("The score against its thresholds", data, stretch, y, annotations=labels)


def _over_time(description: str, data: list[Json], stretch: Stretch, y: Json, **layout: object) -> Figure:
    # A record is drawn at the start of its period, so a shade reaches half a period to each side of its records.
    shades = [
        {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": SHADE, "line": {"width": 0}, "layer": "below"}
        | dict(zip(("x0", "x1"), stretch.zone.axis(pl.Series(span) - stretch.period // 2), strict=True))
        for span in stretch.shaded[:_MOST_SHADES]
    ]
    limits = stretch.zone.axis(pl.Series([stretch.start, stretch.end]) - stretch.period // 2)
    x = time_axis(range=limits, fixedrange=False, showspikes=True, spikecolor=MUTED, spikethickness=1)
    description += f", in {stretch.zone.label}"
    return make_figure(description, data, x, y, shapes=shades, hovermode="x unified", **layout)


def _drawable(stretch: Stretch, points: pl.DataFrame, by: str) -> pl.DataFrame:
    """Few enough to draw, with every extreme of `by`, and an empty row wherever the line must break."""
    is_long = len(points) > _MOST_POINTS
    step = stretch.period * (
        ceil((stretch.end - stretch.start) / stretch.period / (_MOST_POINTS / 2)) if is_long else 1
    )
    breaks = points.filter(_TIME.diff() > 1.5 * step).select(_TIME - 1)
    if is_long:
        place = pl.int_range(pl.len())
        extremes = (place == pl.col(by).arg_min().fill_null(0)) | (place == pl.col(by).arg_max().fill_null(0))
        points = points.filter(extremes.over(_TIME // step))
    return pl.concat([points, breaks], how="diagonal").sort("timestamp")


def _value_axis(points: pl.DataFrame) -> Json:
    """A rate of few attempts may usually be anything, and that part of the band must not flatten the line."""
    lines = pl.col("observed").cast(pl.Float64).append(pl.col("expected").cast(pl.Float64))
    low, high = pl.col("low").cast(pl.Float64), pl.col("high").cast(pl.Float64)
    reach = pl.max_horizontal(lines.max() - lines.min(), (high - low).median())
    bottom, top = points.select(
        bottom=pl.min_horizontal(lines.min(), low.min()).clip(lines.min() - reach, None),
        top=pl.max_horizontal(lines.max(), high.max()).clip(None, lines.max() + reach),
    ).row(0)
    margin = 0 if bottom is None else 0.05 * (top - bottom)
    return {"range": [bottom - margin, top + margin]} if margin else {}


def _line(times: list[str | None], values: pl.Series) -> Json:
    """A value with no neighbour makes no line, so it gets a dot."""
    lone = values.is_not_null() & values.shift(1).is_null() & values.shift(-1).is_null()
    width = 1.75 if len(values) < _CROWDED else 1
    line = {"x": times, "y": numbers(values), "mode": "lines", "line": {"color": LINE, "width": width}}
    if lone.any():
        return line | {
            "mode": "lines+markers",
            "marker": {"size": (5 * lone.cast(pl.Int8)).to_list(), "line": {"width": 0}},
        }
    return line


def _band(points: pl.DataFrame, zone: Zone) -> Json:
    """An outline for each unbroken run, since Plotly would fill across a gap between two lines."""
    known = pl.col("low").is_not_null() & pl.col("high").is_not_null()
    outlines = (
        points.with_columns(run=(~known).cum_sum())
        .filter(known)
        .group_by("run", maintain_order=True)
        .agg(
            x=_TIME.append(_TIME.reverse()).append(None), y=pl.col("high").append(pl.col("low").reverse()).append(None)
        )
        .explode("x", "y")
    )
    outline = {"x": zone.axis(outlines["x"]), "y": numbers(outlines["y"]), "mode": "none", "hoverinfo": "skip"}
    return outline | {"name": "Usual range", "fill": "toself", "fillcolor": BAND}
