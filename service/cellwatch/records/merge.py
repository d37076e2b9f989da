"""A record's key is its cell and period: rows that share one are the same record."""

from collections.abc import Sequence

import polars as pl

from cellwatch.records.batch import IDENTITY, Batch

_KEY = ["timestamp", "cell_id"]


def stack(batches: Sequence[Batch]) -> Batch:
    """The batches' rows in order, under all of their KPIs."""
    if len(batches) == 1:
        return batches[0]
    return pl.concat(batches, how="diagonal") if batches else pl.DataFrame(schema=IDENTITY)


def merge_records(batch: Batch) -> Batch:
    """One row per cell and period, with the last non-empty value of each column, sorted by time."""
    if batch.height < 2:
        return batch
    # Equal keys have equal hashes, so distinct hashes prove that there is nothing to merge.
    if batch.select(_KEY).hash_rows().n_unique() < batch.height:
        batch = batch.group_by(_KEY, maintain_order=True).agg(pl.all().last(ignore_nulls=True)).select(batch.columns)
    return batch if batch["timestamp"].is_sorted() else batch.sort("timestamp", maintain_order=True)
