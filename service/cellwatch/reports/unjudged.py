"""The report on records that are too few to judge, such as those of one period."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from cellwatch.records.batch import Batch, kpi_names
from cellwatch.reports.document import write_document
from cellwatch.reports.zone import Zone

_MOST_KPIS = 100


def write_unjudged(path: Path, sources: list[str], batch: Batch, zone: Zone, reason: str, notes: Sequence[str]) -> None:
    columns = [batch[name] for name in kpi_names(batch) if batch[name].count()]
    columns.sort(key=lambda column: column.min() == column.max())
    write_document(
        path,
        "unjudged.html",
        sources,
        zone,
        reason=reason,
        notes=notes,
        records=len(batch),
        cell_count=batch["cell_id"].n_unique(),
        periods=batch["timestamp"].n_unique(),
        first=batch["timestamp"].min(),
        kpi_count=len(columns),
        ranges=[_range(column, batch["cell_id"]) for column in columns[:_MOST_KPIS]],
    )


def _range(values: pl.Series, cells: pl.Series) -> dict[str, object]:
    return {
        "name": values.name,
        "median": values.median(),
        "lowest": values.min(),
        "lowest_cell": cells[values.arg_min() or 0],
        "highest": values.max(),
        "highest_cell": cells[values.arg_max() or 0],
    }
