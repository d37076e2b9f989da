"""The program that `sandbox` runs: it turns Parquet, Arrow and xlsx bytes into plain Arrow, under a memory cap.

It is run as a script and imports nothing of cellwatch, so that it starts quickly.
"""

import json
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import polars as pl

NESTED = "kpis"
_LAST_DAY = 100_000
_OWN_BYTES = 512 << 20
_TICKS = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_SLOWEST_BYTES_A_SECOND = 2 << 20


def width_of(schema: pl.Schema) -> int:
    return sum(len(dtype.fields) if isinstance(dtype, pl.Struct) else 1 for dtype in schema.values())


def plain(column: pl.Series) -> pl.Series:
    """Numbers, times or text, which is all that the rest of the reader knows."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.String, pl.Time):
        return column
    if dtype in (pl.Datetime, pl.Date):
        # Polars panics when asked to write out a time that no calendar has.
        per_day = 86_400 * _TICKS[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1
        return column.set(~column.to_physical().is_between(0, _LAST_DAY * per_day), None)
    if dtype.is_nested() or dtype == pl.Duration:
        return pl.select(pl.when(column.is_not_null()).then(pl.lit("[...]"))).to_series().alias(column.name)
    return column.cast(pl.String)


def flattened(frame: pl.DataFrame) -> list[pl.DataFrame]:
    """The frame's own columns, and those under `kpis`."""
    columns = {column.name: column for column in frame.get_columns()}
    is_nested = NESTED in columns and columns[NESTED].dtype == pl.Struct
    kpis = columns.pop(NESTED).struct.unnest().get_columns() if is_nested else []
    return [pl.DataFrame(list(map(plain, part))) for part in (columns.values(), kpis)]


def read_arrow(data: bytes) -> pl.DataFrame:
    return pl.read_ipc(data) if data.startswith(b"ARROW1") else pl.read_ipc_stream(data)


def _parts(job: dict[str, Any], data: bytes) -> Iterator[tuple[dict[str, Any], list[pl.DataFrame]]]:
    """Each table's description, and its frames unless it is too large."""

    def fits(height: int, width: int) -> bool:
        return bool(height <= job["rows"] and height * width <= job["values"])

    if job["format"] == "xlsx":
        import fastexcel

        book = fastexcel.read_excel(data)
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            about = {"shape": (sheet.height, sheet.width), "sheet": name, "visible": sheet.visible == "visible"}
            # As text, numbers come rounded to nine decimals, so the sheet is read a second time for them.
            numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
            yield about, [sheet.to_polars(), numbers.to_polars()] if fits(sheet.height, sheet.width) else []
    elif job["format"] == "parquet":
        scan = pl.scan_parquet(data)
        shape = scan.select(pl.len()).collect().item(), width_of(scan.collect_schema())
        yield {"shape": shape}, flattened(scan.collect()) if fits(*shape) else []
    else:
        frame = read_arrow(data)
        shape = frame.height, width_of(frame.schema)
        yield {"shape": shape}, flattened(frame) if fits(*shape) else []


def _text_bytes(frames: list[pl.DataFrame]) -> int:
    """One long text, stored once, may stand in every row."""
    texts = [column for frame in frames for column in frame.get_columns() if column.dtype == pl.String]
    return int(pl.concat(texts).str.len_bytes().cast(pl.Int64).sum()) if texts else 0


def _answer(job: dict[str, Any], data: bytes) -> tuple[dict[str, Any], list[memoryview]]:
    try:
        parts = list(_parts(job, data))
        tables = [about | {"frames": len(frames), "text": _text_bytes(frames)} for about, frames in parts]
        return {"tables": tables}, [frame.write_ipc_stream(None).getbuffer() for _, frames in parts for frame in frames]
    except (Exception, pl.exceptions.PanicException) as error:
        return {"error": str(error)[:200] or type(error).__name__}, []


def _serve(connection: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    while True:
        job = json.loads(connection.recv_bytes())
        cap = _OWN_BYTES + 2 * job["bytes"]
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, (cap, ceiling))
        signal.alarm(60 + job["bytes"] // _SLOWEST_BYTES_A_SECOND)
        about, frames = _answer(job, connection.recv_bytes())
        signal.alarm(0)
        connection.send_bytes(json.dumps(about).encode())
        while frames:
            connection.send_bytes(frames.pop(0))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
