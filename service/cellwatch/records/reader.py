"""The one way in for records: files, folders, standard input and request bodies."""

import glob
import gzip
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from cellwatch.errors import InputError
from cellwatch.records.batch import IDENTITY
from cellwatch.records.conventions import Conventions
from cellwatch.records.merge import stack
from cellwatch.records.options import ReadOptions
from cellwatch.records.parsed import MAX_ERRORS, Cause, Parsed, RowError


def read_files(sources: Sequence[str], options: ReadOptions) -> Parsed:
    pieces = list(iter_files(sources, options))
    return Parsed(
        stack([piece.batch for piece in pieces]),
        sum(piece.rejected for piece in pieces),
        [error for piece in pieces for error in piece.errors][:MAX_ERRORS],
        dict(sum((Counter(piece.causes) for piece in pieces), Counter())),
        pieces[0].conventions,
    )


def iter_files(sources: Sequence[str], options: ReadOptions) -> Iterator[Parsed]:
    for source in map(str, sources):
        if source == "-":
            yield _records(_table(sys.stdin.buffer.read(), True), options, "cell")
            continue
        paths = sorted(Path(source).iterdir()) if Path(source).is_dir() else sorted(map(Path, glob.glob(source)))  # noqa: PTH207
        if not paths:
            raise InputError(f"No file matches {source}.")
        for path in paths:
            yield _records(_table(path.read_bytes(), True), options, "cell")


def read_body(body: bytes, content_type: str | None, content_encoding: str | None, options: ReadOptions) -> Parsed:
    return _records(_table(body, True), options, options.conventions.only_cell if options.conventions else None)


def read_table(
    source: str | Path | bytes,
    options: ReadOptions | None = None,
    *,
    content_type: str | None = None,
    content_encoding: str | None = None,
    text: bool = False,
) -> pl.DataFrame:
    """Any table, from a path or a request body. Columns of numbers are numeric, unless `text` is set."""
    table = _table(source if isinstance(source, bytes) else Path(source).read_bytes(), text)
    return table.cast(pl.String) if text else table


def _table(data: bytes, text: bool) -> pl.DataFrame:
    try:
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
        if data[:4] == b"PAR1":
            return pl.read_parquet(data)
        if data[:6] == b"ARROW1":
            return pl.read_ipc(data)
        if data[:4] == b"\xff\xff\xff\xff":
            return pl.read_ipc_stream(data)
        if data.lstrip()[:1] not in (b"[", b"{"):
            return pl.read_csv(data, infer_schema=not text, infer_schema_length=None)
        try:
            rows = json.loads(data)
        except ValueError:
            rows = [json.loads(line) for line in data.splitlines() if line.strip()]
        rows = [{**row, **(row.get("kpis") or {})} for row in (rows if isinstance(rows, list) else [rows])]
        names = dict.fromkeys(name for row in rows for name in row if name != "kpis")
        columns = {name: [row.get(name) for row in rows] for name in names}
        if text:
            columns = {name: [None if v is None else str(v) for v in values] for name, values in columns.items()}
        return pl.DataFrame(columns, strict=False)
    except (Exception, pl.exceptions.PanicException) as error:
        raise InputError(f"Cannot read the input: {error}") from None


def _records(table: pl.DataFrame, options: ReadOptions, only_cell: str | None) -> Parsed:
    one_cell = "cell_id" not in table.columns
    if "timestamp" not in table.columns or (one_cell and not only_cell):
        raise InputError(f"Expected timestamp and cell_id fields, got {table.columns[:10]}.")
    table = table.with_columns(
        pl.lit(only_cell if name == "cell_id" else None, pl.String).alias(name)
        for name in ("cell_id", "site_id", "group")
        if name not in table.columns
    )
    text = pl.col("timestamp").cast(pl.String).str.replace(" ", "T").str.replace("Z$", "+00:00")
    local = text.str.head(19).str.to_datetime("%Y-%m-%dT%H:%M:%S", strict=False)
    instant = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%:z", strict=False)
    if options.zone:
        zoned = local.dt.replace_time_zone(options.zone, ambiguous="earliest", non_existent="null")
        instant = instant.dt.convert_time_zone(options.zone).fill_null(zoned)
        local = instant.dt.replace_time_zone(None)
    kpis = [name for name in table.columns if name not in IDENTITY]
    values = (pl.col(name).cast(pl.Float64, strict=False) for name in kpis)
    batch = table.select(
        instant.dt.epoch("s").fill_null(local.dt.epoch("s")).alias("timestamp"),
        (local.dt.epoch("s") - instant.dt.epoch("s")).cast(pl.Int32).alias("utc_offset"),
        pl.col("cell_id", "site_id", "group").cast(pl.String),
        *(pl.when(value.is_finite()).then(value) for value in values),
    )
    checks = [
        (Cause.BAD_TIME, "timestamp", batch["timestamp"].is_null()),
        (Cause.FUTURE_TIME, "timestamp", (batch["timestamp"] > (options.latest or 2**62)).fill_null(False)),
        (Cause.MISSING_CELL, "cell_id", batch["cell_id"].is_null()),
        *((Cause.BAD_VALUE, name, batch[name].is_null() & table[name].is_not_null()) for name in kpis),
    ]
    errors = [RowError(row + 1, cause, f"bad {name}") for cause, name, bad in checks for row in bad.arg_true()]
    kept = batch.filter(~(checks[0][2] | checks[1][2] | checks[2][2]))
    conventions = Conventions(
        offsets=kept["utc_offset"].count() > 0, timezone=options.zone, only_cell=only_cell if one_cell else None
    )
    causes = dict(Counter(str(error.cause) for error in errors))
    return Parsed(kept, batch.height - kept.height, errors[:MAX_ERRORS], causes, conventions)
