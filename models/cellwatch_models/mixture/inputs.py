"""Checks what callers pass in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellwatch_models.mixture.layout import LARGEST_VALUE

# One for each minute of a week. Anything larger is most likely a timestamp.
MOST_SLOTS = 7 * 24 * 60


@dataclass(frozen=True, slots=True)
class Rows:
    """The caller's arrays, in their own types: blocks are converted as they are used, so nothing large is copied."""

    values: NDArray[Any]  # (n, p), NaN where missing
    slots: NDArray[Any]  # (n,)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: NDArray[np.int64]) -> "Rows":
        return Rows(self.values[indices].astype(np.float64, copy=False), self.slots[indices])


def check_values(X: ArrayLike, n_kpis: int | None) -> NDArray[Any]:
    try:
        values = np.asarray(X)
        if values.dtype.kind == "O":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must be a table of numbers, with NaN for a missing value: {error}") from error
    if values.dtype.kind not in "fiub":
        raise ValueError(f"X must hold real numbers, but its type is {values.dtype}. Use NaN for a missing value.")
    if values.ndim != 2 or not values.shape[1]:
        raise ValueError(
            f"X must have the shape (rows, KPIs), but has {values.shape}. For a single KPI pass X.reshape(-1, 1)."
        )
    if n_kpis not in (None, values.shape[1]):
        raise ValueError(
            f"X must have the {n_kpis} KPIs that the model was fitted on, but has {values.shape[1]}. "
            "Pass a column of NaN for a KPI that is missing."
        )
    return values


def check_slots(slots: ArrayLike | None, n_rows: int, n_slots: int) -> NDArray[Any]:
    if slots is None:
        raise ValueError("This model needs a slot for each row, but got none. Pass the hours of day after X.")
    array = np.asarray(slots)
    if array.shape != (n_rows,):
        raise ValueError(f"slots must have one entry for each of X's {n_rows} rows, but has the shape {array.shape}.")
    if array.dtype.kind not in "iub" and (array.dtype.kind != "f" or (array != np.floor(array)).any()):
        raise ValueError(f"slots must be whole numbers such as hours of day, but these {array.dtype} values are not.")
    if n_rows and (array.min() < 0 or array.max() >= n_slots):
        raise ValueError(
            f"slots must lie from 0 to {n_slots - 1}, but run from {array.min()} to {array.max()}. "
            "Pass hours of day, or set n_slots before fitting."
        )
    return array


def refuse_huge_values(values: NDArray[Any]) -> None:
    huge = np.abs(values) > np.float64(LARGEST_VALUE)
    if huge.any():
        raise ValueError(
            f"X must hold finite values of at most {LARGEST_VALUE:g} in size, but column {huge.any(axis=0).argmax()} "
            "has an infinite or larger one. Replace it with NaN to have it left out."
        )
