"""The part of training that is done for a few cells at a time, on any core or machine."""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellwatch.errors import CellwatchError, UnavailableError
from cellwatch.records.batch import local_time
from cellwatch.records.merge import merge_records
from cellwatch.scoring.model import snap
from cellwatch.training.kpis import Choice
from cellwatch.training.spool import Selection
from cellwatch_models.detector import Detector, Rows

_STRAY_SECONDS = 3 * 86_400
_MOST_THREADS = 8
_CONNECT_SECONDS = 20


@dataclass(frozen=True)
class Tally:
    """What some cells reported, and when."""

    by_hour: NDArray[np.int32]
    """(cells, 24) The number of records by local hour."""
    means: NDArray[np.float32]
    """(cells, p)"""
    first: NDArray[np.int64]
    last: NDArray[np.int64]
    """(cells,) With `first`, the timestamps at the ends of each cell's records."""

    @classmethod
    def of(cls, rows: Rows) -> "Tally":
        cells = int(rows.cells[-1]) + 1
        present = ~np.isnan(rows.values)
        # A record with none of the modelled KPIs is silence to the scorer, so it must be here too.
        by_hour = np.bincount((rows.cells * 24 + rows.local_times // 3600 % 24)[present.any(axis=1)], None, cells * 24)
        edges = np.searchsorted(rows.cells, np.arange(cells + 1))
        means = np.empty((cells, rows.values.shape[1]), np.float32)
        for cell, (start, end) in enumerate(pairwise(edges)):
            values, seen = rows.values[start:end], present[start:end]
            with np.errstate(invalid="ignore"):
                means[cell] = np.where(seen, values, 0).sum(axis=0, dtype=np.float64) / seen.sum(axis=0)
        return cls(
            by_hour.reshape(cells, 24).astype(np.int32), means, rows.times[edges[:-1]], rows.times[edges[1:] - 1]
        )

    @classmethod
    def joined(cls, parts: Sequence["Tally"]) -> "Tally":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def reporting(self, sample: Rows, since: float) -> NDArray[np.uint8]:
        """(cells, 24) In percent of the periods since each cell's first in which any of the sample reported.

        So neither a gap in the whole feed nor the time before a cell was built counts against it. A cell that has been
        silent `since` that time is not expected at all.
        """
        periods, index = np.unique(sample.times, return_index=True)
        hours = sample.local_times[index] // 3600 % 24
        by_hour = (periods[hours == hour] for hour in range(24))
        due = np.stack([len(times) - np.searchsorted(times, self.first) for times in by_hour], axis=1)
        percent = np.rint(np.minimum(100 * self.by_hour / np.maximum(due, 1), 100)).astype(np.uint8)
        percent[self.last < since] = 0
        return percent


def read_rows(selection: Selection, period: int) -> Rows:
    """Cell i is `selection.cells[i]`, and the values are `selection.kpis`."""
    records = snap(selection.read(), period)
    rows = _by_cell(records, selection)
    in_order = np.all((np.diff(rows.times) > 0) | (np.diff(rows.cells) > 0))
    return _without_strays(rows if in_order else _by_cell(merge_records(records), selection))


def is_stray(rows: Rows) -> NDArray[np.bool_]:
    """A record that is days from all its cell's others has a wrong date, and must not pass for the cell's latest."""
    close = (np.diff(rows.times) < _STRAY_SECONDS) & (np.diff(rows.cells) == 0)
    steady: NDArray[np.bool_] = np.append(close, False) | np.append(False, close)
    return ~steady


def _without_strays(rows: Rows) -> Rows:
    """A cell that has nothing else keeps them, since every cell must have rows."""
    stray = is_stray(rows)
    kept = ~stray | (np.bincount(rows.cells, ~stray) == 0)[rows.cells]
    return rows if kept.all() else rows.take(kept)


def _by_cell(records: pl.DataFrame, selection: Selection) -> Rows:
    cells = records["cell_id"].cast(pl.Enum(selection.cells)).to_physical().to_numpy().astype(np.int64)
    order = np.argsort(cells, kind="stable")
    absent = pl.repeat(None, records.height, dtype=pl.Float32, eager=True)
    columns = pl.DataFrame({name: records.get_column(name, default=absent) for name in selection.kpis})
    local_times = records.select(local_time()).to_series()
    return Rows(cells, records["timestamp"].to_numpy(), local_times.to_numpy(), columns.to_numpy(order="c")).take(order)


def profile_shard(selection: Selection, shared: Detector, choice: Choice) -> tuple[Detector, Tally]:
    rows = read_rows(selection, shared.period)
    rows = replace(rows, values=choice.values(rows.values))
    return shared.profiled(rows), Tally.of(rows)


def sample_cells(cells: pl.DataFrame, records: int, at_least: int = 1) -> pl.Series:
    """Sorted ids of whole cells with about this many records, drawn by their ids alone so that it is repeatable."""
    drawn = cells.sort(pl.Series([zlib.crc32(cell.encode()) for cell in cells["cell_id"]]), maintain_order=True)
    fitting = int((drawn["records"].cum_sum() <= records).sum())
    return drawn["cell_id"].head(max(fitting, at_least)).sort()


def split_cells(cells: pl.DataFrame, records: int) -> list[pl.Series]:
    """The ids in order, in runs of about this many records."""
    shard = (pl.col("records").cum_sum() - 1) // records
    return list(cells.group_by(shard, maintain_order=True).agg("cell_id")["cell_id"])


@contextmanager
def open_executor(dask: str | None) -> Iterator[Executor]:
    """This machine's cores, or those of the Dask cluster at that address."""
    if dask is None:
        # The work is in Polars, NumPy and Numba, which let other threads run, so threads save copying each shard.
        with ThreadPoolExecutor(min(pl.thread_pool_size(), _MOST_THREADS)) as executor:
            yield executor
        return
    try:
        from distributed import Client
    except ImportError:
        raise CellwatchError("Training on Dask needs its package. Run: pip install 'cellwatch[dask]'") from None
    try:
        client = Client(dask, timeout=_CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise UnavailableError(f"Expected a Dask scheduler with workers at training.dask: {error}") from None
    with client, client.get_executor(pure=False) as executor:
        yield executor
