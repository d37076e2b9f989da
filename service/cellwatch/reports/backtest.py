"""The report on a backtest."""

from pathlib import Path

from cellwatch.evaluation.result import Backtest
from cellwatch.reports.charts.backtest import detectors_chart, kinds_chart
from cellwatch.reports.document import write_document
from cellwatch.reports.zone import Zone


def write_backtest(path: Path, sources: list[str], result: Backtest) -> None:
    ours = result.outcomes[0]
    charts = {"detectors": detectors_chart(result), "kinds": kinds_chart(ours.shipped or ours.matched)}
    write_document(path, "backtest.html", sources, Zone(None), period=result.period, result=result, **charts)
