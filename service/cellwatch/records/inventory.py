"""The operator's list of cells: each one's site, region, group, priority and former id."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from cellwatch.errors import InputError
from cellwatch.records.batch import Batch
from cellwatch.records.options import ReadOptions
from cellwatch.records.reader import read_table

_TEXT = dict.fromkeys(("cell_id", "site_id", "region", "group"), pl.String)
SCHEMA = pl.Schema({**_TEXT, "priority": pl.Float64, "former_id": pl.String})


@dataclass(frozen=True)
class Inventory:
    frame: pl.DataFrame

    @classmethod
    def empty(cls) -> Self:
        return cls(pl.DataFrame(schema=SCHEMA))

    def apply(self, batch: Batch) -> Batch:
        """Give renamed cells their present ids, and fill in the sites and groups that records leave out."""
        if self.frame.is_empty():
            return batch
        renamed = self.frame.drop_nulls("former_id")
        cell = pl.col("cell_id")
        return batch.with_columns(cell.replace(renamed["former_id"], renamed["cell_id"])).with_columns(
            pl.col(name).fill_null(cell.replace_strict(self.frame["cell_id"], self.frame[name], default=None))
            for name in ("site_id", "group")
        )


def read_inventory(path: str | Path, options: ReadOptions) -> Inventory:
    table = read_table(path, options, text=True)
    if "cell_id" not in table.columns:
        raise InputError(f"{path}: expected a cell_id column in the inventory.")
    frame = table.select(
        (pl.col(name) if name in table.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in SCHEMA.items()
    )
    return Inventory(frame.with_columns(pl.col("priority").fill_null(1.0)).unique("cell_id", keep="last"))
