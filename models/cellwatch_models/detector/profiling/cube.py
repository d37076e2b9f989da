"""A few cells' recent history as one dense array, and the robust statistics that profiles take from it.

The axes are (cell, KPI, day, repeat, slot). A slot is a quarter of an hour, or a period if that is longer. Shorter
periods share a slot, and are its repeats.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector.roles import LARGEST, Flags, Floats, Integers
from cellwatch_models.detector.rows import Rows

HOUR = 3600
DAY = 24 * HOUR
HISTORY_DAYS = 28
SAMPLES = (2, 3)
ALL_TIMES = (2, 3, 4)
_VALUES_PER_CUBE = 250_000
EPOCH_WEEKDAY = 3


@dataclass(frozen=True, slots=True)
class Cube:
    cells: slice
    values: Floats
    weekdays: Integers
    """(days,) Monday is 0."""


def slots_per_hour(period: int) -> int:
    return min(max(HOUR // period, 1), 4)


def weekday(days: Integers) -> Integers:
    return (days + EPOCH_WEEKDAY) % 7


def run_starts(cells: Integers) -> Integers:
    return np.flatnonzero(np.diff(cells, prepend=-1))


def recent(rows: Rows) -> Rows:
    """Each cell's last four weeks. Older records say less of today than they add in drift."""
    if not len(rows) or np.ptp(rows.local_times) < (HISTORY_DAYS - 1) * DAY:
        return rows
    starts, days = run_starts(rows.cells), rows.local_times // DAY
    last = np.repeat(np.maximum.reduceat(days, starts), np.diff(starts, append=len(rows)))
    kept = days > last - HISTORY_DAYS
    return rows if kept.all() else rows.take(kept)


def cubes(rows: Rows, period: int) -> list[Callable[[], Cube]]:
    """Of `recent` rows, in pieces that fit in the processor's cache. Each is made when it is called for."""
    if not len(rows):
        return []
    slots = 24 * slots_per_hour(period)
    repeats = -(-DAY // slots // period)
    starts = run_starts(rows.cells)
    days, seconds = np.divmod(rows.local_times, DAY)
    # Cells whose histories end at different times are moved together by whole weeks, which keeps their weekdays.
    last = np.maximum.reduceat(days, starts)
    days = days + np.repeat((last.max() - last) // 7 * 7, np.diff(starts, append=len(rows)))
    weekdays = weekday(np.arange(days.min(), days.max() + 1))
    slot, within = np.divmod(seconds, DAY // slots)
    places = ((days - days.min()) * repeats + within // period) * slots + slot
    p, size, n_cells = rows.values.shape[1], len(weekdays) * repeats * slots, int(rows.cells[-1]) + 1
    step = max(_VALUES_PER_CUBE // (p * size), 1)

    def make(first: int) -> Cube:
        stop = min(first + step, n_cells)
        part = slice(*np.searchsorted(rows.cells, [first, stop]))
        values = np.full(((stop - first) * size, p), np.nan, np.float32)
        values[(rows.cells[part] - first) * size + places[part]] = rows.values[part]
        values = np.clip(values.reshape(-1, size, p).swapaxes(1, 2), -LARGEST, LARGEST, order="C")
        return Cube(slice(first, stop), values.reshape(-1, p, len(weekdays), repeats, slots), weekdays)

    return [partial(make, first) for first in range(0, n_cells, step)]


def filled(values: Floats, fallback: Floats | float = 0.0) -> Floats:
    values = values.copy()
    np.copyto(values, fallback, where=np.isnan(values))
    return values


def nan_if_zero(counts: Floats) -> Floats:
    return np.where(counts > 0, counts, np.float32("nan"))


def median(values: Floats) -> Floats:
    """Over the last axis, of the values that are there. NaN if none is."""
    ordered = np.sort(values, axis=-1)
    size = ordered.shape[-1]
    middle: Floats = (ordered[..., (size - 1) // 2] + ordered[..., size // 2]) / 2
    # Missing values sort last.
    if (gappy := np.isnan(ordered[..., -1])).any():
        ordered = ordered[gappy]
        row, count = np.arange(len(ordered)), np.count_nonzero(ordered == ordered, axis=-1)
        middle[gappy] = (ordered[row, np.maximum(count - 1, 0) // 2] + ordered[row, count // 2]) / 2
    return middle


def typical(values: Floats) -> Floats:
    """Each cell and KPI's median over time, from a few hundred of its values, with the time axes kept."""
    flat = values.reshape(*values.shape[:2], -1)
    # A prime stride visits every slot.
    stride = next(prime for prime in (1, 7, 13, 37, 101) if flat.shape[-1] <= 700 * prime)
    found = median(flat[..., ::stride])
    if stride > 1 and (sparse := np.isnan(found)).any():
        found[sparse] = median(flat[sparse])
    return found[..., None, None, None]


def total(values: Floats | Flags, axes: tuple[int, ...] = ALL_TIMES) -> Floats:
    """Over these axes, which are kept."""
    kept = [axis for axis in range(values.ndim) if axis not in axes]
    # Several times faster than `sum`, whose pairwise accuracy a few thousand values do not need.
    summed: Floats = np.einsum(values.astype(np.float32, copy=False), list(range(values.ndim)), kept)
    return np.expand_dims(summed, axes)


def by_part_of_day(values: Floats, parts: int) -> Floats:
    """Sums over runs of slots."""
    summed: Floats = values.reshape(*values.shape[:-1], parts, -1) @ np.ones(values.shape[-1] // parts, np.float32)
    return summed


def smoothed(values: NDArray[Any], share: float = 0.5) -> NDArray[Any]:
    """Each time of day gives `share` of its weight to its two neighbours."""
    neighbours = np.concatenate([values[..., -1:], values, values[..., :1]], axis=-1)
    return np.asarray((1 - share) * values + share / 2 * (neighbours[..., 2:] + neighbours[..., :-2]))
