"""How fast each format is read, at a usual size and at ten times that: `python -m benchmarks.reading`.

Times are CPU time, summed over threads. The records are random numbers under 24 KPI names.
"""

import argparse
import gzip
import io
import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from cellwatch.records import codec
from cellwatch.records.merge import merge_records
from cellwatch.records.options import ReadOptions
from cellwatch.records.reader import iter_files, read_body, read_files

KPIS = [f"kpi_number_{index}" for index in range(24)]
CELLS = 3000


def records(count: int) -> pl.DataFrame:
    row = pl.int_range(count)
    keys = pl.select(
        timestamp=pl.from_epoch(1_773_360_000 + row // CELLS * 900).dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
        cell_id=pl.format("CELL{}", 10_000 + row % CELLS),
        site_id=pl.format("SITE{}", row % CELLS // 3),
    )
    values = (np.random.default_rng(0).random((count, len(KPIS))) * 2000).round(2)
    return keys.hstack(pl.DataFrame(values, schema=KPIS))


def written(write: Callable[[io.BytesIO], object]) -> bytes:
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def with_gaps(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.when(pl.col(name) > 400).then(name) for name in KPIS)


def sparse_json(frame: pl.DataFrame) -> bytes:
    rows = [{name: value for name, value in row.items() if value is not None} for row in with_gaps(frame).to_dicts()]
    return json.dumps(rows).encode()


def vendor_csv(frame: pl.DataFrame) -> bytes:
    frame = with_gaps(frame).rename({"timestamp": "Start Time", "cell_id": "LNCEL name", "site_id": "LNBTS name"})
    table = frame.write_csv(separator=";", decimal_comma=True, null_value="NIL", line_terminator="\r\n")
    return f"Cell report\r\n\r\n{table}Total {frame.height} records\r\n".encode()


def long_csv(frame: pl.DataFrame) -> bytes:
    return frame.unpivot(KPIS, index=["timestamp", "cell_id", "site_id"], variable_name="kpi").write_csv().encode()


def xml(frame: pl.DataFrame) -> bytes:
    types = "".join(f'<measType p="{p}">{name}</measType>' for p, name in enumerate(KPIS, 1))
    results = (pl.format(f'<r p="{p}">{{}}</r>', name) for p, name in enumerate(KPIS, 1))
    value = pl.format('<measValue measObjLdn="EUtranCellFDD={}">{}</measValue>', "cell_id", pl.concat_str(results))
    groups = "".join(
        f'<measInfo><granPeriod duration="PT900S" endTime="{end}"/>{types}{values}</measInfo>'
        for end, values in frame.group_by("timestamp", maintain_order=True).agg(value.str.join("")).rows()
    )
    return f'<measCollecFile><measData><managedElement localDn="N"/>{groups}</measData></measCollecFile>'.encode()


FORMATS: dict[str, Callable[[pl.DataFrame], bytes]] = {
    "JSON": lambda frame: frame.write_json().encode(),
    "JSON, under kpis": lambda frame: frame.select(pl.exclude(KPIS), kpis=pl.struct(KPIS)).write_json().encode(),
    "JSON, scattered gaps": sparse_json,
    "NDJSON": lambda frame: frame.write_ndjson().encode(),
    "CSV": lambda frame: frame.write_csv().encode(),
    "CSV, scattered gaps": lambda frame: with_gaps(frame).write_csv().encode(),
    "CSV, gzip": lambda frame: gzip.compress(frame.write_csv().encode(), 1),
    "CSV, vendor report": vendor_csv,
    "CSV, one KPI a row": long_csv,
    "Arrow": lambda frame: written(frame.write_ipc_stream),
    "Parquet": lambda frame: written(frame.write_parquet),
    "xlsx": lambda frame: written(frame.write_excel),
    "3GPP XML": xml,
}
POLARS: dict[str, Callable[[bytes], object]] = {
    "JSON": pl.read_json,
    "NDJSON": pl.read_ndjson,
    "CSV": pl.read_csv,
    "Arrow": pl.read_ipc_stream,
    "Parquet": pl.read_parquet,
}


def cpu_time() -> float:
    """With that of the child that decodes binary formats."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def seconds(work: Callable[[], object], at_least: float = 1.0) -> float:
    work()
    start, until, runs = cpu_time(), time.perf_counter() + at_least, 0
    while time.perf_counter() < until:
        work()
        runs += 1
    return (cpu_time() - start) / runs


def trained_options() -> ReadOptions:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "history.csv")
        records(2 * CELLS).write_csv(path)
        return ReadOptions(conventions=read_files([path], ReadOptions()).conventions, latest=2**40)


def ingest(body: bytes, options: ReadOptions, count: int) -> float:
    """Reading a body, then writing it to the log's format and back."""
    if merge_records(read_body(body, None, None, options).batch).height != count:
        raise RuntimeError("the body was not read whole")
    return seconds(lambda: codec.decode(codec.encode(read_body(body, None, None, options).batch)))


def bodies(only: str) -> None:
    options = trained_options()
    for name in ("JSON", "CSV"):
        print(f"One {name} record: {ingest(FORMATS[name](records(1)), options, 1) * 1e6:.0f} microseconds")
    print(f"\n{'records a second':24}{CELLS:>12,}{10 * CELLS:>12,}{'Polars alone':>14}")
    for name, write in FORMATS.items():
        if only.lower() in name.lower():
            usual, large = write(records(CELLS)), write(records(10 * CELLS))
            rates = CELLS / ingest(usual, options, CELLS), 10 * CELLS / ingest(large, options, 10 * CELLS)
            alone = f"{CELLS / seconds(lambda: POLARS[name](usual)):,.0f}" if name in POLARS else ""  # noqa: B023
            print(f"{name:24}{rates[0]:12,.0f}{rates[1]:12,.0f}{alone:>14}", flush=True)


def peak_megabytes() -> int:
    """From Linux's /proc, since getrusage would report the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def read_file(path: Path, way: str) -> tuple[float, int]:
    start = cpu_time()
    if way == "Polars":
        (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path)
    elif way == "whole":
        read_files([path], ReadOptions())
    else:
        for _ in iter_files([path], ReadOptions()):
            pass
    return cpu_time() - start, peak_megabytes()


def write_file(path: Path, count: int) -> None:
    frame = records(count)
    (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)


def files(rows: int) -> None:
    print(f"\n{'file':24}{'Polars alone':>20}{'whole':>20}{'in pieces':>20}")
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for suffix in ("csv", "parquet"):
            for count in (rows // 10, rows):
                path = Path(folder, f"records.{suffix}")
                pool.submit(write_file, path, count).result()
                results = [pool.submit(read_file, path, way).result() for way in ("Polars", "whole", "pieces")]
                cells = "".join(f"{f'{spent:.2f} s, {peak:,} MB':>20}" for spent, peak in results)
                print(f"{f'{count:,} rows, {suffix}':24}{cells}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="", help="only the formats whose names hold this")
    parser.add_argument("--rows", type=int, default=4_000_000, help="rows in the large files; 0 leaves them out")
    arguments = parser.parse_args()
    bodies(arguments.format)
    if arguments.rows:
        files(arguments.rows)


if __name__ == "__main__":
    main()
