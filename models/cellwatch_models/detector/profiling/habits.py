"""When a cell is idle or down as a matter of habit, and which stretches of its history were outages."""

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector.profiling.cube import by_part_of_day
from cellwatch_models.detector.roles import Flags

NEVER, AT_TIMES, OFTEN = range(3)
IDLE, DOWN = range(2)
IDLE_SHARE = 0.03
"""A cell is idle below this share of its level, or below three times the least change."""
DOWN_SHARE = 0.5
_OUTAGE_HOURS = 20


def outages(out: Flags, reported: Flags) -> Flags:
    """(cells, days, repeats, slots) -> the same: runs out of service for most of a day, unless they recur weekly."""
    cells, days, _, slots = out.shape
    out_by_hour, serving = _by_hour(out), _by_hour(reported & ~out)
    # Hours are numbered by the run between two hours of service that they lie in.
    whole = (out_by_hour & ~serving).reshape(cells, -1)
    runs = np.cumsum(serving.reshape(cells, -1), axis=1) + np.arange(cells)[:, None] * (days * 24 + 1)
    long = (whole & (np.bincount(runs.ravel(), whole.ravel())[runs] >= _OUTAGE_HOURS)).reshape(cells, days, 24)
    served = serving.any(axis=2)
    recurs = np.zeros_like(long)
    recurs[:, 7:] |= long[:, :-7]
    recurs[:, :-7] |= long[:, 7:]
    long &= ~(recurs & (served.sum(axis=1) > long.any(axis=2).sum(axis=1))[:, None, None])
    # A cell that hardly ever serves has no other normal to fall back on.
    long &= (served.sum(axis=1) >= 2)[:, None, None]
    found: Flags = out & np.repeat(long, slots // 24, axis=2)[:, :, None, :]
    return found


def habit(out: Flags, reported: Flags, weekend: Flags) -> NDArray[np.uint8]:
    """(cells, days, repeats, slots) -> (cells, 2, 24): how usual it is on weekdays and at weekends, by hour."""
    if not out.any():
        return np.zeros((len(out), 2, 24), np.uint8)
    near, seen = _widened(_by_hour(out)), _by_hour(reported)
    # In a cell that often sleeps, one such day is no accident, and the hours are not sharp.
    sleeper = 4 * near.any(axis=2).sum(axis=1, keepdims=True) >= np.maximum(
        seen.any(axis=2).sum(axis=1, keepdims=True), 12
    )

    def among(which: Flags) -> NDArray[np.uint8]:
        times, chances = near[:, which].sum(axis=1), seen[:, which].sum(axis=1)
        # Once may have been a fault, unless there was hardly another day to compare.
        repeated = (times >= 2) | ((times == 1) & (chances <= 2)) | (sleeper & _widened(times > 0))
        usual: NDArray[np.uint8] = (repeated * (AT_TIMES + (3 * times >= chances))).astype(np.uint8)
        return usual

    weekdays = among(~weekend if not weekend.all() else weekend)
    return np.stack([weekdays, np.maximum(among(weekend), np.minimum(among(weekend | True), weekdays + 1))], axis=1)


def _by_hour(flags: Flags) -> Flags:
    return by_part_of_day(np.asarray(flags.any(axis=2), np.float32), 24) > 0


def _widened(by_hour: Flags) -> Flags:
    return by_hour | np.roll(by_hour, 1, axis=-1) | np.roll(by_hour, -1, axis=-1)
