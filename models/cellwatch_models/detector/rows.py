"""What goes into the detector and what comes out."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Rows:
    """One group's records, sorted by cell and then time, one per cell and period."""

    cells: NDArray[np.int64]
    """(n,) Indices into the detector's cells. In scoring, an index past them is a cell that training never saw."""
    times: NDArray[np.int64]
    """(n,) The start of each period, in seconds since 1970."""
    local_times: NDArray[np.int64]
    """(n,) The same on the network's wall clocks, which gives the hour and the day."""
    values: NDArray[np.float32]
    """(n, p) In the order of the detector's KPIs, NaN where missing."""

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, which: NDArray[np.bool_] | NDArray[np.int64] | slice) -> "Rows":
        return Rows(self.cells[which], self.times[which], self.local_times[which], self.values[which])


class Level(IntEnum):
    NORMAL = 0
    WARNING = 1
    CRITICAL = 2
    LEARNING = 3


class Condition(IntEnum):
    """What a record says of the cell's service, whatever its score."""

    SERVING = 0
    OUTAGE = 1
    """Availability or downtime says that the cell is down, and it is not usually down at this hour."""
    SLEEPING = 2
    """It carries no traffic at an hour when it should, and nothing says that it is down."""
    PLANNED = 3
    """Energy saving or a manual lock explains the lost service. The level is then normal."""


@dataclass(frozen=True, slots=True)
class Scores:
    """The detector's answer for each row. The first seven arrays are (n,), the rest (n, p)."""

    log_likelihood: NDArray[np.float32]
    score: NDArray[np.float32]
    level: NDArray[np.uint8]
    condition: NDArray[np.uint8]
    lingering: NDArray[np.bool_]
    """Too far from normal to count towards the end of an episode: the lower side of the hysteresis."""
    rebaselined: NDArray[np.bool_]
    """True on the row at which a lasting change became the cell's baseline."""
    top_kpi: NDArray[np.int16]
    blame: NDArray[np.float32]
    """How much each KPI drives the score: 0 for not at all, and largest for `top_kpi`."""
    expected: NDArray[np.float32]
    low: NDArray[np.float32]
    high: NDArray[np.float32]
    """With `expected` and `low`, the usual range in the KPI's own units. NaN where nothing is expected."""
