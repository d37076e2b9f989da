"""The layout of a cell's state: one row of float32 that holds all that changes about it."""

from typing import NamedTuple

import numpy as np

from cellwatch_models.detector.compiling import compiled
from cellwatch_models.detector.profiles import Profiles
from cellwatch_models.detector.roles import Floats, Integers

(
    LAST_DAY,  # The last record's time in two parts, since float32 cannot hold it whole
    LAST_SECOND,
    HOURS_SEEN,
    OTHER_DAY,  # The evidence, in nats, that today is of the other type than the calendar says
    LAST_LOAD,  # The last record's traffic against the level
    LOST,  # The condition, while service is lost
    LOSS_ACCEPTED,  # 1 while having no service is the cell's baseline
    EMPTY_RUN,  # Records in a row with nothing on traffic
    EMPTY_SHARE,
    IDLE_HOURS,  # A bit for each hour at which the cell has come to idle since training
    TRIAL_IDLE_HOURS,
    CHANGE_HOURS,  # Since the change in progress began, or 0
    CALM_HOURS,  # Since it last showed
    STABLE_DAYS,
    DAY_HOURS,
    DAY_SIZE,  # The sum of its size over the day so far
    DAY_RECORDS,
    USUAL_SIZE,  # Its mean size on the first of the stable days
    LAST_SURPRISE,
    EVIDENCE,  # The first of four, one for each test
) = range(20)
N_SCALARS = EVIDENCE + 4
SETTLED = 1e6


class Memory(NamedTuple):
    """Views of a state row. Trial values follow a change in progress, and take over if it lasts."""

    scalars: Floats
    shape: Floats
    """(24,) What is added to the profile's common traffic at each hour."""
    trial_shape: Floats
    level: Floats
    trial_level: Floats
    seen: Floats
    """Records of each KPI so far, or SETTLED."""
    wander: Floats
    """The small, steady part of each KPI's residual over the last day."""
    drift: Floats
    """The mean residual of the last few hours: of each KPI, and last of the common traffic."""
    volatility: Floats
    """Likewise, the recent variance of residuals."""


def width(n_kpis: int) -> int:
    return N_SCALARS + 48 + 6 * n_kpis + 2


def parts(state: Floats, p: int) -> Memory:
    """Of one row, or of the transpose of several."""
    a = N_SCALARS
    b = a + 48
    c = b + 4 * p
    return Memory(
        state[:a], state[a : a + 24], state[a + 24 : b],
        state[b : b + p], state[b + p : b + 2 * p], state[b + 2 * p : b + 3 * p], state[b + 3 * p : c],
        state[c : c + p + 1], state[c + p + 1 :],
    )  # fmt: skip


compiled_parts = compiled(parts)


def initial(profiles: Profiles, cells: Integers, empty_share: float) -> Floats:
    level = profiles.level[cells]
    known = np.isfinite(level)
    state = np.zeros((len(level), width(level.shape[1])), np.float32)
    memory = parts(state.T, level.shape[1])
    memory.level[:] = memory.trial_level[:] = level.T
    memory.seen[:] = SETTLED * known.T
    memory.volatility[:] = 1
    memory.scalars[HOURS_SEEN] = SETTLED * known.any(axis=1)
    memory.scalars[EMPTY_SHARE] = empty_share
    return state


def start_afresh(memory: Memory, idle_hours: Integers, still_lost: bool) -> None:
    """Forget the change in progress and the evidence for it, and accept a loss of service at these hours."""
    scalars = memory.scalars
    scalars[IDLE_HOURS] = int(scalars[IDLE_HOURS]) | sum(1 << int(hour) for hour in set(idle_hours))
    scalars[LOSS_ACCEPTED] = still_lost
    scalars[LOST] = memory.wander[:] = scalars[TRIAL_IDLE_HOURS:] = memory.drift[:] = 0
