"""What a backtest found."""

from cellwatch.evaluation.result import Backtest, Recall
from cellwatch.reports.charts.figure import LINE, Figure, make_figure, plain

_OTHERS = "var(--stirred)"


def detectors_chart(result: Backtest) -> Figure:
    found = {outcome.detector: outcome.matched.mean for outcome in result.outcomes}
    colours = [LINE, *[_OTHERS] * (len(found) - 1)]
    return _shares("The share of faults that each detector found", found, colours)


def kinds_chart(recall: Recall) -> Figure:
    found: dict[str, float | None] = {kind.replace("_", " "): share for kind, share in recall.by_kind.items()}
    return _shares("The share found of each kind of fault", found, [LINE] * len(found))


def _shares(description: str, shares: dict[str, float | None], colours: list[str]) -> Figure:
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": [plain(name) for name in shares],
        "x": list(shares.values()),
        "width": 0.6,
        "marker": {"color": colours},
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    x = {"range": [0, 1.2], "visible": False}
    y = {"type": "category", "autorange": "reversed", "showgrid": False, "nticks": 0, "ticklabelstandoff": 6}
    return make_figure(description, [bars], x, y)
