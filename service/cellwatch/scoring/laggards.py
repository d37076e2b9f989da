"""Cells that have always been far behind their peers. A cell's own profile calls that normal, so nothing else does."""

from typing import NamedTuple

import numpy as np

from cellwatch.scoring.model import GroupModel
from cellwatch_models.detector.kpi import Direction, Topic

_LEAST_PEERS = 8
_FAR = 4.0
"""In robust standard deviations across cells."""
_BY_DESIGN = (Topic.USERS, Topic.TRAFFIC, Topic.LOAD, Topic.ATTEMPTS)


class Laggard(NamedTuple):
    cell_id: str
    kpi: str
    value: float
    peers: float
    distance: float


def laggards(group: GroupModel, limit: int) -> list[Laggard]:
    """The furthest behind first, each with its worst KPI. Cells differ in traffic by design, so that is no fault."""
    distances = np.zeros_like(group.usual)
    medians = np.zeros(group.usual.shape[1])
    for column, kpi in enumerate(group.detector.kpis):
        usual = group.usual[:, column]
        known = usual[np.isfinite(usual)]
        if kpi.bad is not Direction.BOTH and kpi.topic not in _BY_DESIGN and len(known) >= _LEAST_PEERS:
            medians[column] = median = np.median(known)
            spread = max(1.4826 * float(np.median(np.abs(known - median))), kpi.least_change, 1e-12)
            distances[:, column] = np.nan_to_num((usual - median) / spread) * (1 if kpi.bad is Direction.UP else -1)
    worst, furthest = distances.argmax(axis=1), distances.max(axis=1)
    rows = [row for row in np.argsort(-furthest)[:limit].tolist() if furthest[row] >= _FAR]
    return [
        Laggard(
            group.cells["cell_id"][row],
            group.detector.kpis[worst[row]].name,
            float(group.usual[row, worst[row]]),
            float(medians[worst[row]]),
            float(furthest[row]),
        )
        for row in rows
    ]
