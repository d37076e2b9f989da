"""Plant labelled faults in any network's records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cellwatch.errors import InputError
from cellwatch.records.batch import Batch
from cellwatch.simulation.effects import FaultKind, distort, targets
from cellwatch.simulation.layout import Floats, Ints
from cellwatch.simulation.noise import generator
from cellwatch_models.detector.kpi import Kpi, Topic

__all__ = ["PROTOCOL_KINDS", "Fault", "FaultKind", "apply_fault", "plant"]

PROTOCOL_KINDS = tuple(kind for kind in FaultKind if kind not in (FaultKind.OUTAGE, FaultKind.SILENT))
_HOUR = 3600
_LEAST_USERS = 2
_PLACES_TRIED = 24


@dataclass(frozen=True, slots=True)
class Fault:
    """It covers the records with `start <= timestamp < end`, and `kpis` are those whose values it changed."""

    kind: FaultKind
    cell_id: str
    start: int
    end: int
    kpis: tuple[str, ...]


def plant(
    batch: Batch,
    kpis: Sequence[Kpi],
    period: int,
    *,
    seed: int,
    kinds: Sequence[FaultKind] = PROTOCOL_KINDS,
    since: int | None = None,
    every: int = 5 * 24 * _HOUR,
) -> tuple[Batch, list[Fault]]:
    """One fault per cell `every` five days, 2 to 8 hours long, where the cell averages 2 users or more.

    Kinds are drawn evenly from those that the KPIs can express. Records before `since` stay as they are. `batch` has
    one row per cell and period, and keeps its order.
    """
    kpis = [kpi for kpi in kpis if kpi.name in batch.columns]
    kinds = [kind for kind in kinds if targets(kind, kpis)]
    if batch.is_empty() or not kinds:
        return batch, []
    grid, rng = _Grid(batch, period), generator(seed)
    plan = _schedule(grid, _users(batch, kpis), kinds, max(since or grid.start, grid.start), every, rng)
    return _carry_out(batch, kpis, grid, plan, rng)


def apply_fault(
    batch: Batch,
    kpis: Sequence[Kpi],
    period: int,
    kind: FaultKind | str,
    cells: Sequence[str],
    start: int,
    end: int,
    *,
    strength: float = 1.0,
    seed: int = 0,
) -> Batch:
    """Give `cells` one kind of fault where `start <= timestamp < end`, from its mildest (0) to its worst (1).

    `wrong_hour` and `swapped` copy from the batch: from 12 hours before, and from the next cell in order of id.
    """
    kind, kpis = FaultKind(kind), [kpi for kpi in kpis if kpi.name in batch.columns]
    if not targets(kind, kpis):
        raise InputError(f"These records have no KPI that would show a fault of kind {kind}. Choose another kind.")
    if batch.is_empty():
        return batch
    grid = _Grid(batch, period)
    cell = pl.col("cell")
    plan = pl.DataFrame({"cell": np.flatnonzero(grid.cell_ids.is_in(list(cells)))}).with_columns(
        kind=pl.lit(kind.value),
        start=pl.lit(start, pl.Int64),
        end=pl.lit(end, pl.Int64),
        strength=pl.lit(strength, pl.Float64),
        donor=(cell + 1) % len(grid.cell_ids) if kind is FaultKind.SWAPPED else cell,
        lag=pl.lit(grid.half_day if kind is FaultKind.WRONG_HOUR else 0, pl.Int64),
    )
    return _carry_out(batch, kpis, grid, plan, generator(seed, start, grid.start))[0]


class _Grid:
    """Finds a batch's rows by cell and time. A position is a place in that order, and `rows` maps it to the batch."""

    def __init__(self, batch: Batch, period: int) -> None:
        self.period = period
        self.half_day = round(12 * _HOUR / period) * period
        self.cell_ids = batch["cell_id"].unique().sort()
        self.times = batch["timestamp"].to_numpy()
        self.start, self.end = int(self.times.min()), int(self.times.max()) + period
        keys = self._keys(batch["cell_id"].cast(pl.Enum(self.cell_ids)).to_physical().to_numpy(), self.times)
        self.rows = pl.Series(keys).arg_sort().to_numpy()
        self._sorted_keys = keys[self.rows]

    def position(self, cells: Ints, times: Ints) -> Ints:
        """Of each cell's first record at or after each time."""
        return np.searchsorted(self._sorted_keys, self._keys(cells, times))

    def row(self, cells: Ints, times: Ints) -> Ints:
        """Of each cell's record at each time, or -1."""
        first = self.position(cells, times)
        found = self.position(cells, times + 1) > first
        return np.where(found, self.rows[np.where(found, first, 0)].astype(np.int64), -1)

    def _keys(self, cells: Ints, times: Ints) -> Ints:
        length = self.end - self.start
        return cells.astype(np.int64) * (length + 1) + np.clip(times - self.start, 0, length)


def _users(batch: Batch, kpis: Sequence[Kpi]) -> Floats:
    """Where users are not counted, every record with some traffic counts as having enough."""
    if counts := [batch[kpi.name].fill_null(0).to_numpy() for kpi in kpis if kpi.topic is Topic.USERS]:
        # Connected users lie between active users and peak users.
        counts.sort(key=lambda users: float(users.mean()))
        return counts[len(counts) // 2]
    traffic = [pl.col(kpi.name).fill_null(0) > 0 for kpi in targets(FaultKind.SURGE, kpis)]
    busy = batch.select(pl.any_horizontal(traffic)).to_series() if traffic else pl.ones(len(batch), eager=True)
    return (busy.cast(pl.Float64) * _LEAST_USERS).to_numpy()


def _schedule(
    grid: _Grid, users: Floats, kinds: Sequence[FaultKind], since: int, every: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Try several places in each cell's every window, and keep the first that suits."""
    cells, period = len(grid.cell_ids), grid.period
    windows = np.arange(grid.start - (grid.start - since) // period * period, grid.end, every // period * period)
    cell, opens = np.repeat(np.arange(cells), len(windows))[:, None], np.tile(windows, cells)[:, None]
    room = np.minimum(every, grid.end - opens) // period
    tries = (len(cell), _PLACES_TRIED)

    kind = rng.choice([kind.value for kind in kinds], cell.shape)
    periods = rng.integers(-(-2 * _HOUR // period), 8 * _HOUR // period, cell.shape, endpoint=True)
    start = opens + period * (rng.random(tries) * (room - periods + 1)).astype(np.int64)
    end = start + period * periods
    donor = np.where(kind == FaultKind.SWAPPED, (cell + rng.integers(1, max(cells, 2), tries)) % cells, cell)
    lag = np.where(kind == FaultKind.WRONG_HOUR, grid.half_day, 0)

    first, stop = grid.position(cell, start), grid.position(cell, end)
    running_users = np.concatenate([[0], np.cumsum(users[grid.rows])])
    suits = (
        (periods <= room)
        # A last, short window gets a fault less often, so that the rate is the same throughout.
        & (rng.random(cell.shape) * (every // period) < room)
        & (2 * (stop - first) > periods)
        & (running_users[stop] - running_users[first] >= _LEAST_USERS * (stop - first))
        & (grid.position(donor, end - lag) - grid.position(donor, start - lag) >= stop - first)
    )
    chosen = np.flatnonzero(suits.any(axis=1))
    place = chosen, suits[chosen].argmax(axis=1)
    columns = {"cell": cell, "kind": kind, "start": start, "end": end, "donor": donor, "lag": lag}
    plan = {name: np.broadcast_to(column, tries)[place] for name, column in columns.items()}
    return pl.DataFrame({**plan, "strength": rng.random(len(chosen))})


def _carry_out(
    batch: Batch, kpis: Sequence[Kpi], grid: _Grid, plan: pl.DataFrame, rng: np.random.Generator
) -> tuple[Batch, list[Fault]]:
    cell, start, end, donor, lag = (plan[name].to_numpy() for name in ("cell", "start", "end", "donor", "lag"))
    first = grid.position(cell, start)
    lengths = np.maximum(grid.position(cell, end) - first, 0)
    fault = np.repeat(np.arange(len(plan)), lengths)
    rows = grid.rows[first[fault] + np.arange(len(fault)) - (np.cumsum(lengths) - lengths)[fault]]
    kind, strength = plan["kind"].gather(fault), plan["strength"].to_numpy()[fault]

    names = [kpi.name for kpi in kpis]
    donor_rows = grid.row(donor[fault], grid.times[rows] - lag[fault])
    old = batch.select(names)[rows].to_numpy()
    new = batch.select(names)[np.where(donor_rows >= 0, donor_rows, rows)].to_numpy(writable=True)
    for each in map(FaultKind, kind.unique().sort()):
        hit = (kind == each.value).to_numpy()
        if each is FaultKind.SILENT:
            new[hit] = np.nan
        elif each not in (FaultKind.WRONG_HOUR, FaultKind.SWAPPED):
            values = dict(zip(names, old[hit].T, strict=True))
            for name, column in distort(each, kpis, values, strength[hit], grid.period, rng).items():
                new[hit, names.index(name)] = column

    changed = np.zeros((len(plan), len(names)), dtype=bool)
    np.logical_or.at(changed, fault, (old != new) & ~(np.isnan(old) & np.isnan(new)))
    labels = plan.select("kind", grid.cell_ids.gather(cell), "start", "end").iter_rows()
    faults = [
        Fault(FaultKind(label), cell_id, since, until, tuple(names[index] for index in np.flatnonzero(marks)))
        for (label, cell_id, since, until), marks in zip(labels, changed, strict=True)
        if marks.any()
    ]
    planted = batch.with_columns(
        batch[name].clone().scatter(rows, pl.Series(column, nan_to_null=True))
        for name, column in zip(names, new.T, strict=True)
    )
    if (silent := (kind == FaultKind.SILENT.value).to_numpy()).any():
        planted = planted.filter(~np.isin(np.arange(len(batch)), rows[silent]))
    return planted, sorted(faults, key=lambda fault: (fault.start, fault.cell_id))
