"""What is normal for each cell: its level, its shape over the day, its spread and its habits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector.roles import Doubles, Flags, Floats

SPREAD_PARTS = 12
SPREAD_UNIT = 1 / 48
LOAD_STEPS = 12
"""Traffic against the cell's level is cut into this many steps, of a factor of two each, from 1/256."""
LOWEST_LOAD = 2.0**-8
LEAST_LEVEL = 0.5
"""In least changes: a level of zero would make any traffic infinitely much."""
LEAST_TRAFFIC_SPREAD = 0.012
"""About 5%. Traffic is never expected to hold steadier than that."""


class Profiles(NamedTuple):
    """The first axis is the cell. Shapes are stored as small integers, to be multiplied by `step`."""

    level: Floats
    """(cells, KPIs), NaN where the cell has yet to report enough of the KPI."""
    step: Floats
    shape: NDArray[np.int8]
    """(cells, slots, KPIs)"""
    weekend: NDArray[np.int8]
    """(cells, 24, KPIs): what a weekend day adds."""
    slope: Floats
    """(cells, KPIs): how far the KPI moves with the cell's common traffic residual."""
    spread: Floats
    """(cells, KPIs): of what is left after that."""
    spread_shape: NDArray[np.uint8]
    """(cells, SPREAD_PARTS, KPIs): the spread's factor by time of day, in SPREAD_UNIT."""
    traffic_spread: Floats
    """(cells, 2, 24): below the profile and above it."""
    habit: NDArray[np.uint8]
    """(cells, 2, 2, 24): of being idle and of being down, by type of day and hour."""
    least_load: Floats
    """(cells, load KPIs): what the cell uses even when idle, for its own signalling."""

    def take(self, cells: NDArray[np.int64] | slice) -> "Profiles":
        return Profiles._make(array[cells] for array in self)


def concatenate(parts: Sequence[Profiles]) -> Profiles:
    return Profiles._make(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


class Network(NamedTuple):
    """What the cells of a group have in common."""

    shape: Floats
    """(KPIs, slots)"""
    weights: Doubles
    """(KPIs,): each one's part in the common traffic residual."""
    load_noise: Floats
    """(LOAD_STEPS, KPIs): the spread's factor by the traffic that the cell carries."""
    weekend: Flags
    """(7,) From Monday."""
    hours_to_learn: float
    empty_share: float
    """Of records, those that have nothing on traffic, between two that have."""
