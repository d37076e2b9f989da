"""The public data sets that the classifiers are measured on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Many KEEL sets are cut from one source, so whole sources are kept out of tuning.
TUNING_SOURCES = ("abalone", "car", "ecoli", "glass", "haberman", "poker", "vehicle")


@dataclass(frozen=True)
class KeelSet:
    name: str
    X: NDArray[np.float64]
    y: NDArray[np.int64]  # 1 is the minority

    @property
    def imbalance(self) -> float:
        return float((self.y == 0).sum() / self.y.sum())

    @property
    def tuned_on(self) -> bool:
        return self.name.startswith(TUNING_SOURCES)


def keel_sets(data: Path, lowest: float, below: float) -> Iterator[KeelSet]:
    """The sets whose imbalance lies in a range. Nominal features are one-hot encoded."""
    for path in sorted((data / "keel").glob("*.dat")):
        if path.stem == "cleveland-0_vs_4_no_null":  # The folder holds this set twice.
            continue
        table = _table(path)
        labels = table[:, -1]
        features = table[:, :-1]
        X = features.to_dummies([name for name, kind in features.schema.items() if kind == pl.String])
        rarest = labels.value_counts(sort=True)[-1, 0]
        found = KeelSet(path.stem, X.to_numpy().astype(float), (labels == rarest).to_numpy().astype(int))
        if lowest <= found.imbalance < below:
            yield found


def iscx_flows(data: Path) -> tuple[NDArray[np.float64], NDArray[np.str_]]:
    """Without duplicates, which would put test rows into the training set. Missing values stay −1."""
    table = _table(data / "iscx-flows" / "flows.arff").unique(maintain_order=True)
    return table[:, :-1].to_numpy().astype(float), table[:, -1].to_numpy().astype(str)


def _table(path: Path) -> pl.DataFrame:
    rows = re.split(r"(?im)^@data.*$", path.read_text())[1].replace(" ", "").strip()
    return pl.read_csv(
        rows.encode(), has_header=False, infer_schema_length=None, null_values=["<null>", "?"]
    ).drop_nulls()
