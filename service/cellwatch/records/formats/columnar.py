"""Parquet and Arrow."""

from collections.abc import Iterator
from io import BufferedReader

import polars as pl

from cellwatch.records.batch import IDENTITY
from cellwatch.records.formats.table import Table, column_names
from cellwatch.records.sources import Source

_VALUES_IN_A_PIECE = 12_000_000


def read_parquet(source: Source) -> Iterator[Table]:
    is_on_disk = isinstance(source.stream, BufferedReader)
    scan = pl.scan_parquet(source.stream if is_on_disk else source.stream.read())
    height, width = scan.select(pl.len()).collect().item(), _width(scan.collect_schema())
    source.allowance.spend_table(height, width)
    step = _VALUES_IN_A_PIECE // max(width, 1)
    for start in range(0, height, step):
        yield _table(scan.slice(start, step).collect(), source)


def read_arrow(source: Source) -> Iterator[Table]:
    data = source.stream.read()
    frame = pl.read_ipc(data) if data.startswith(b"ARROW1") else pl.read_ipc_stream(data)
    width = _width(frame.schema)
    source.allowance.spend_table(frame.height, width)
    for piece in frame.iter_slices(_VALUES_IN_A_PIECE // max(width, 1)):
        yield _table(piece, source)


def _width(schema: pl.Schema) -> int:
    return sum(len(dtype.fields) if isinstance(dtype, pl.Struct) else 1 for dtype in schema.values())


def _table(frame: pl.DataFrame, source: Source) -> Table:
    columns, kpis = frame.get_columns(), []
    if isinstance(frame.schema.get("kpis"), pl.Struct):
        kpis = frame["kpis"].struct.unnest().get_columns()
        columns = [column for column in columns if column.name != "kpis"]
    written = [column.name for column in columns] + [
        f"kpis.{kpi.name}" if kpi.name in IDENTITY else kpi.name for kpi in kpis
    ]
    names = column_names(written, source.allowance)
    plain = pl.DataFrame([_plain(column).alias(name) for column, name in zip(columns + kpis, names, strict=True)])
    return Table(plain, kpis=frozenset(names[len(columns) :]))


def _plain(column: pl.Series) -> pl.Series:
    """Numbers, times or text, which is all that the rest of the reader knows."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.String, pl.Datetime, pl.Date, pl.Time):
        return column
    if dtype.is_nested() or dtype == pl.Duration:
        return pl.select(pl.when(column.is_not_null()).then(pl.lit("[...]"))).to_series()
    return column.cast(pl.String)
