"""Four views of a group's mixture: of a sample of records where there is one, and else of the model alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellwatch.operations.model_views import Judged, cluster_centres, cluster_shares, expected_day, hours
from cellwatch.reports.charts.figure import (
    ALERT_MARKS,
    BAND,
    LINE,
    Figure,
    Json,
    floor_of,
    make_figure,
    numbers,
    plain,
    time_axis,
    titled,
)
from cellwatch.reports.zone import Zone
from cellwatch.scoring.model import GroupModel
from cellwatch_models.detector import Level, Summary

_MOST_DOTS = 2_500
_MOST_ALERTS = 500
_BOXES = "Boxes hold the middle half of the values, and whiskers 90%."
_HOURS = titled("Local hour") | {"range": [-0.6, 23.6], "tick0": 0, "dtick": 3}
_CLUSTERS = titled("Cluster") | {"type": "category"}


@dataclass(frozen=True)
class View:
    title: str
    caption: str
    figure: Figure


def model_views(group: GroupModel, kpi: int, sample: Judged | None, zone: Zone) -> list[View]:
    """Values by cluster, values by hour, log-likelihoods, and cluster probability by hour."""
    name = group.detector.kpis[kpi].name
    by_cluster, by_hour = f"{name} by cluster", f"{name} by hour"
    shares = View("Cluster probability by hour", "How likely each cluster is, in percent.", _shares(group))
    if sample is None:
        day = expected_day(group)
        origin = "all cells' mean" if group.detector.options.pooled else "what is expected of the cell"
        return [
            View(by_cluster, f"Each cluster's centre and spread, measured from {origin}.", _centres(group, kpi)),
            View(
                by_hour,
                f"What is expected of a sample of cells on a weekday. {_BOXES}",
                _boxes(by_hour, hours(day), day.values[:, kpi], _HOURS),
            ),
            View(
                "Log-likelihood thresholds",
                "Below these, one complete record alone raises an alert.",
                _thresholds(group.detector.summary),
            ),
            shares,
        ]
    values = sample.rows.values[:, kpi]
    return [
        View(by_cluster, _BOXES, _boxes(by_cluster, sample.clusters + 1, values, _CLUSTERS)),
        View(by_hour, _BOXES, _boxes(by_hour, hours(sample.rows), values, _HOURS)),
        View(
            "Log-likelihood of each record",
            f"Lower is stranger, and the axis is cut off below. In {zone.label}.",
            _likelihoods(sample, group.detector.summary, zone),
        ),
        shares,
    ]


def _boxes(description: str, places: NDArray[Any], values: NDArray[np.float32], x: Json) -> Figure:
    known = np.isfinite(values)
    distinct = np.unique(places[known])
    quantiles = [np.quantile(values[known & (places == place)], [0.05, 0.25, 0.5, 0.75, 0.95]) for place in distinct]
    columns = map(numbers, np.reshape(quantiles, (-1, 5)).T)
    boxes = dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), columns, strict=True))
    look = {"type": "box", "line": {"color": LINE, "width": 1.25}, "fillcolor": BAND, "hoverinfo": "y"}
    return make_figure(description, [look | boxes | {"x": distinct.tolist()}], x, {"hoverformat": ",.4~r"})


def _centres(group: GroupModel, kpi: int) -> Figure:
    means, spreads = cluster_centres(group, kpi) or (np.empty(0), np.empty(0))
    dots = {
        "x": list(range(1, len(means) + 1)),
        "y": numbers(means),
        "mode": "markers",
        "marker": {"color": LINE, "size": 8},
        "error_y": {"array": numbers(spreads), "color": LINE, "thickness": 1.25},
        "hovertemplate": "Cluster %{x}: %{y:.2f}<extra></extra>",
    }
    return make_figure("Each cluster's centre and spread", [dots], _CLUSTERS, titled("Standard deviations"))


def _thresholds(summary: Summary) -> Figure:
    by_level = {"warning": summary.warning_log_likelihood, "critical": summary.critical_log_likelihood}
    lines = [
        {"name": level.capitalize(), "x": list(range(24)), "y": numbers(np.array(values)), "mode": "lines+markers"}
        | {"marker": ALERT_MARKS[level], "line": {"width": 1.25}}
        for level, values in by_level.items()
    ]
    return make_figure("Log-likelihood thresholds by hour", lines, _HOURS, {}, showlegend=True)


def _likelihoods(sample: Judged, summary: Summary, zone: Zone) -> Figure:
    # A record with nothing to judge, such as that of a cell that is down, has a log-likelihood of exactly 0.
    values = np.where(sample.log_likelihood == 0, np.nan, sample.log_likelihood)
    floor = floor_of(values, min(summary.critical_log_likelihood))
    marks = {"normal": {"color": LINE, "size": 3, "opacity": 0.35}} | ALERT_MARKS
    data = []
    for level, marker in marks.items():
        rows = np.flatnonzero((sample.levels == Level[level.upper()]) & (np.isfinite(values) | (level != "normal")))
        rows = np.random.default_rng(0).permutation(rows)[: _MOST_DOTS if level == "normal" else _MOST_ALERTS]
        dots = {
            "name": level.capitalize(),
            "x": zone.axis(pl.Series(sample.rows.times[rows])),
            "y": numbers(np.fmax(values[rows], floor)),
            "text": [plain(cell) for cell in sample.cell_ids.gather(rows)],
            "hovertemplate": "%{text}<br>%{x}<br>%{y:.1f}<extra></extra>",
        }
        data.append(dots | {"mode": "markers", "marker": marker})
    return make_figure("Log-likelihoods over time, with alerts marked", data, time_axis(), {}, showlegend=True)


def _shares(group: GroupModel) -> Figure:
    shares = 100 * cluster_shares(group).T
    tiles = {
        "type": "heatmap",
        "x": list(range(24)),
        "y": list(range(1, len(shares) + 1)),
        "z": shares.round(1).tolist(),
        "zmin": 0,
        "xgap": 1,
        "ygap": 1,
        "colorscale": [[0, "var(--ramp-low)"], [1, "var(--ramp-high)"]],
        "colorbar": {"thickness": 8, "outlinewidth": 0, "ticksuffix": "%"},
        "hovertemplate": "Cluster %{y} at %{x}:00: %{z}%<extra></extra>",
    }
    return make_figure("Cluster probability by hour", [tiles], _HOURS, _CLUSTERS | {"showgrid": False, "nticks": 0})
