"""The one shape that records have once they are read: a Polars frame with a row per record.

`timestamp` is the start of the period in seconds since 1970. Where the offset is known it is a true instant, and
`timestamp + utc_offset` is the local time. Where it is not, `utc_offset` is null and `timestamp` is the time as
written. Every other column is a KPI: Float64, finite, and null where missing.
"""

from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Batch: TypeAlias = pl.DataFrame

IDENTITY = pl.Schema(
    {
        "timestamp": pl.Int64,
        "utc_offset": pl.Int32,
        "cell_id": pl.String,
        "site_id": pl.String,
        "group": pl.String,
    }
)


def kpi_names(batch: Batch) -> list[str]:
    return [name for name in batch.columns if name not in IDENTITY]


def local_time() -> pl.Expr:
    """The time on the network's wall clocks, in seconds since 1970."""
    return pl.col("timestamp") + pl.col("utc_offset").fill_null(0)


def utc_offsets(batch: Batch, unknown: int) -> NDArray[np.int32]:
    offsets = batch["utc_offset"]
    if offsets.null_count() == len(offsets):
        return np.full(len(offsets), unknown, np.int32)
    return (offsets.fill_null(unknown) if offsets.null_count() else offsets).to_numpy()
