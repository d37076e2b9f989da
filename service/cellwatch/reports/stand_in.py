"""A history to learn from, for an export that is too short to be its own.

On each made-up day a cell does what another cell of about its size did, brought to its own level. A model of that
expects each cell to move with its peers. A cell with too few peers repeats its own records at other times of day.
"""

from collections.abc import Iterator
from math import ceil

import numpy as np
import polars as pl

from cellwatch.records.batch import IDENTITY, Batch, kpi_names
from cellwatch_models.detector.catalogue import infer_catalogue
from cellwatch_models.detector.kpi import Topic

LEAST_PEERS = 5
_COPIES = 8
_MANY_RECORDS = 250_000
_DAY = 86_400
_WITH_TRAFFIC = (Topic.USERS, Topic.TRAFFIC, Topic.LOAD, Topic.ATTEMPTS)
_CATALOGUE_ROWS = 50_000


def stand_in_history(batch: Batch, period: int) -> Iterator[Batch]:
    """In pieces, all before the batch begins. The batch is merged and snapped to its periods."""
    names = kpi_names(batch)
    values = batch[names].gather_every(max(len(batch) // _CATALOGUE_ROWS, 1)).cast(pl.Float32).to_numpy()
    scaled = {kpi.name for kpi in infer_catalogue(names, values, period) if kpi.topic in _WITH_TRAFFIC}
    days = ceil((np.ptp(batch["timestamp"].to_numpy()) + period) / _DAY)
    count = _COPIES if len(batch) <= _MANY_RECORDS else _COPIES // 2
    for family in _families(batch):
        for number, copy in enumerate(_copies(family, scaled, count), 1):
            yield copy.with_columns(pl.col("timestamp") - number * days * _DAY)


def _families(batch: Batch) -> list[Batch]:
    """Cells are peers only if they report the same KPIs."""
    reported = batch.group_by("cell_id").agg(pl.selectors.by_name(kpi_names(batch)).count() > 0)
    family = reported.select("cell_id", pl.struct(pl.selectors.boolean()).rank("dense").alias("family"))
    of_row = batch["cell_id"].replace_strict(family["cell_id"], family["family"])
    return [rows for _, rows in batch.group_by(of_row.alias(""), maintain_order=True)]


def _copies(family: Batch, scaled: set[str], count: int) -> Iterator[Batch]:
    names = kpi_names(family)
    levels = family.group_by("cell_id", maintain_order=True).agg(
        pl.selectors.by_name("site_id", "group").last(ignore_nulls=True), pl.selectors.by_name(names).median()
    )
    if len(levels) < LEAST_PEERS:
        yield from (_rotated(family, number / count) for number in range(count))
        return
    size = sum((levels[name].rank().fill_null(0).to_numpy() for name in names if name in scaled), np.zeros(len(levels)))
    levels = levels[np.argsort(size, kind="stable")]
    table, values = levels[names].to_numpy(), family[names].to_numpy()
    is_scaled = np.array([name in scaled for name in names])
    # A quiet cell's level may be zero.
    cushion = np.maximum(0.05 * np.abs(np.nan_to_num(table)).mean(axis=0), 1e-30)
    bounds = np.fmin.reduce(values), np.fmax.reduce(values)
    lender = family["cell_id"].replace_strict(levels["cell_id"], np.arange(len(levels))).to_numpy()
    for number in range(count):
        borrower = _neighbours(len(levels), number)[lender]
        own, lent = table[borrower], table[lender]
        with np.errstate(all="ignore"):
            moved = np.where(is_scaled, values * (own + cushion) / (lent + cushion), values + own - lent)
        kpis = pl.DataFrame(np.clip(moved, *bounds), names, orient="row", nan_to_null=True)
        identity = family["timestamp", "utc_offset"].hstack(levels["cell_id", "site_id", "group"][borrower])
        yield identity.hstack(kpis).select(*IDENTITY, pl.selectors.by_name(names))


def _neighbours(count: int, number: int) -> np.ndarray:
    """A different shuffle for each number, in which nothing stays in its place or goes far."""
    moved = np.arange(count)
    for block in np.array_split(np.arange(count), max(count // (_COPIES + 1), 1)):
        moved[block] = np.roll(block, 1 + number % (len(block) - 1))
    return moved


def _rotated(family: Batch, turns: float) -> Batch:
    place, count = pl.int_range(pl.len()), pl.len().cast(pl.Int64)
    turned = pl.col("timestamp", "utc_offset").gather((place + (count * turns).cast(pl.Int64)) % count)
    return family.with_columns(turned.over("cell_id"))
