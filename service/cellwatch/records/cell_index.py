"""Cell ids as row numbers of flat arrays."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Scalar = TypeVar("_Scalar", bound=np.generic)


class CellIndex:
    """A removed cell's row is given to the next cell added, so the arrays grow only with the cells in use."""

    def __init__(self, ids: Iterable[str | None] = ()) -> None:
        self.ids = list(ids)
        self._rows = {cell: row for row, cell in enumerate(self.ids) if cell is not None}
        self._free = [row for row, cell in enumerate(self.ids) if cell is None]

    def __len__(self) -> int:
        return len(self._rows)

    def row(self, cell: str) -> int | None:
        return self._rows.get(cell)

    def rows(self, cells: Sequence[str]) -> NDArray[np.int64]:
        """Each cell's row, or -1."""
        return np.fromiter(map(self._rows.get, cells, repeat(-1)), np.int64, len(cells))

    def names(self, rows: NDArray[np.integer]) -> list[str]:
        return list(map(self.ids.__getitem__, rows.tolist()))  # type: ignore[arg-type]

    def add(self, cell: str) -> int:
        if self._free:
            row = self._free.pop()
            self.ids[row] = cell
        else:
            row = len(self.ids)
            self.ids.append(cell)
        self._rows[cell] = row
        return row

    def remove(self, rows: NDArray[np.integer]) -> None:
        for row, cell in zip(rows.tolist(), self.names(rows), strict=True):
            del self._rows[cell]
            self.ids[row] = None
            self._free.append(row)


def grown(array: NDArray[_Scalar], rows: int, fill: float = 0) -> NDArray[_Scalar]:
    """`array` with at least `rows` rows. It is the same array if it has enough."""
    if len(array) >= rows:
        return array
    return np.concatenate([array, np.full((rows - len(array), *array.shape[1:]), fill, array.dtype)])
