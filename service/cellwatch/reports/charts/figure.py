"""What all figures are made of."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Json = dict[str, Any]
_DAY_MS = 86_400_000

LINE, BAND, MUTED, GRID = "var(--line)", "var(--band)", "var(--muted)", "var(--grid)"
WARNING, CRITICAL, SHADE, SURFACE = "var(--warning-mark)", "var(--critical-mark)", "var(--shade)", "var(--surface)"
ALERT_MARKS: dict[str, Json] = {
    "warning": {"symbol": "triangle-up", "size": 9, "color": WARNING},
    "critical": {"symbol": "diamond", "size": 8, "color": CRITICAL},
}


@dataclass(frozen=True)
class Figure:
    description: str
    """For those who cannot see it."""
    data: list[Json]
    layout: Json


def make_figure(description: str, data: list[Json], x: Json, y: Json, **layout: Any) -> Figure:
    axis = {"gridcolor": GRID, "linecolor": GRID, "zeroline": False, "automargin": True, "fixedrange": True}
    defaults = {
        "margin": {"l": 48, "r": 12, "t": 8, "b": 24},
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": MUTED},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hoverlabel": {"bgcolor": SURFACE, "bordercolor": MUTED, "font": {"color": "var(--text)", "size": 12}},
        "showlegend": False,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": axis | {"showgrid": False, "showline": True} | x,
        "yaxis": axis | {"nticks": 6, "exponentformat": "SI"} | y,
    }
    return Figure(description, data, defaults | layout)


def plain(text: str) -> str:
    """Plotly reads tags and entities in any text, and `%{...}` in templates."""
    return html.escape(text, quote=False).replace("%", "&#37;")


def titled(text: str) -> Json:
    return {"title": {"text": plain(text), "standoff": 8, "font": {"size": 11}}}


def time_axis(**more: Any) -> Json:
    formats = [
        {"dtickrange": [None, _DAY_MS - 1], "value": "%H:%M\n%-d %b"},
        {"dtickrange": [_DAY_MS, None], "value": "%-d %b\n%Y"},
    ]
    return {"type": "date", "tickformatstops": formats, "hoverformat": "%a %-d %b %Y, %H:%M", "tickangle": 0} | more


def numbers(values: pl.Series | NDArray[Any]) -> list[float | None]:
    """Short, and valid in JSON."""
    series = pl.Series(values).cast(pl.Float64)
    return series.set(~series.is_finite().fill_null(False), None).round_sig_figs(6).to_list()


def floor_of(values: NDArray[Any], threshold: float) -> float:
    """Where to cut an axis of log-likelihoods, so that a few far below the threshold do not flatten the rest."""
    return float(threshold - 0.6 * max(np.nanmax(values, initial=threshold) - threshold, 1))
