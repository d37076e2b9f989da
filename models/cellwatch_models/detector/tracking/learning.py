"""How a cell's baseline follows it.

Levels follow slow growth. While a change shows they stand still, and trial levels follow it instead. The trial takes
over after seven days on which the change kept its size, and is dropped after a day without it.
"""

import math

import numpy as np

from cellwatch_models.detector.compiling import compiled
from cellwatch_models.detector.profiles import LEAST_LEVEL, Network, Profiles
from cellwatch_models.detector.roles import FAILURES, LARGEST, ROOTED, Floats, Roles
from cellwatch_models.detector.tracking import memory as slots
from cellwatch_models.detector.tracking.memory import Memory
from cellwatch_models.detector.tracking.residuals import Moment, Work, clip, compare, unroot
from cellwatch_models.detector.tuning import Tuning

STABLE_DAYS = 7
_GREAT_IMPROVEMENT = 3.5
_DRIFT_HOURS = 4.0
_WANDER_HOURS = 16.0
_MOST_VOLATILITY = 2.25


@compiled
def meet(memory: Memory, roles: Roles, work: Work) -> None:
    """A KPI's first value is its first level."""
    for j in range(len(memory.level)):
        if memory.seen[j] == 0 and work.value[j] == work.value[j]:
            level = work.value[j]
            if roles.form[j] == ROOTED:
                level = max(level / max(unroot(work.centre[j]), 0.1), LEAST_LEVEL * roles.least[j])
            memory.level[j] = memory.trial_level[j] = 0.0 if roles.form[j] == FAILURES else level


@compiled
def _move(level: Floats, j: int, residual: float, centre: float, roles: Roles) -> None:
    if roles.form[j] == ROOTED:
        factor = 1 + residual / centre
        level[j] = clip(level[j] * (factor * factor) * (factor * factor), LEAST_LEVEL * roles.least[j], LARGEST)
    else:
        level[j] += residual * roles.least[j]


@compiled
def learn_unsettled(
    at: Moment, traffic: float, learning: bool, network: Network, memory: Memory, roles: Roles, work: Work
) -> None:
    """The running means of a new cell, or of a KPI new to its cell, which is not judged until they are sound."""
    p = len(memory.level)
    for j in range(p):
        if memory.seen[j] < slots.SETTLED:
            if work.residual[j] == work.residual[j]:
                memory.seen[j] += 1
                _move(memory.level, j, work.residual[j] / memory.seen[j], work.centre[j], roles)
                memory.trial_level[j] = memory.level[j]
                _learn_volatility(j, memory.seen[j] * at.hours / network.hours_to_learn, memory.seen[j], memory, work)
            if not learning and memory.seen[j] * at.hours >= network.hours_to_learn / 2:
                memory.seen[j] = slots.SETTLED
            work.z[j] = work.raw[j] = math.nan
    if learning and traffic == traffic:
        progress = memory.scalars[slots.HOURS_SEEN] / network.hours_to_learn
        _learn_volatility(p, progress, memory.scalars[slots.HOURS_SEEN] / at.hours, memory, work)
        if progress > 0.5:
            memory.shape[at.hour] += (1 - 0.3**at.hours) * traffic
            memory.trial_shape[at.hour] = memory.shape[at.hour]
        work.z[p] = math.nan


@compiled
def _learn_volatility(j: int, progress: float, count: float, memory: Memory, work: Work) -> None:
    """From the time when the level is roughly right, and with a margin for all that is borrowed."""
    if progress > 0.25 and work.raw[j] == work.raw[j]:
        variance = 1.5 * min(work.raw[j] ** 2, 25 * max(memory.volatility[j], 1.0))
        memory.volatility[j] += min(3 / count, 1.0) * (variance - memory.volatility[j])


@compiled
def measure_change(at: Moment, memory: Memory, roles: Roles, work: Work) -> float:
    """Update the drifts, and return the largest towards a bad side."""
    rate, largest = at.hours / (_DRIFT_HOURS + at.hours / 2), 0.0
    for j in range(len(memory.drift)):
        # Not discounted for volatility, which a fault raises. Only the margin of a cell that began as a new one is.
        size = work.raw[j] / math.sqrt(clip(memory.volatility[j] / _MOST_VOLATILITY, 1.0, math.inf))
        if j < len(roles.bad) and (roles.quality[j] or roles.bad[j] * size < 0):
            # Tempered, so that an improvement or a few users' poor radio is no change.
            size = work.z[j]
        step = clip(size, -6.0, 6.0) - memory.drift[j]
        memory.drift[j] += rate * (step if step == step else -0.25 * memory.drift[j])
    for j in range(len(memory.drift)):
        largest = max(largest, abs(memory.drift[j]))
    return largest


@compiled
def follow(
    at: Moment, traffic: float, profiles: Profiles, memory: Memory, roles: Roles, tuning: Tuning, work: Work
) -> None:
    """Learn from an ordinary record. Residuals are clipped, so that a short fault leaves little trace."""
    p, slope = len(memory.level), profiles.slope[at.cell]
    for j in range(p):
        rate = at.hours / tuning.level_hours * (1 / 3 if roles.bad[j] else 1.0)
        bound = 2 * (work.spread[j] + abs(slope[j]) * work.spread[p])
        residual = work.residual[j]
        residual = (
            residual * min(2 / abs(work.raw[j]), 1.0) if roles.form[j] == FAILURES else clip(residual, -bound, bound)
        )
        _move(memory.level, j, rate * residual if residual == residual else 0.0, work.centre[j], roles)
    for j in range(p):
        # A great improvement is not noise, and must not make its own end look like a fault.
        work.raw[j] = math.nan if roles.bad[j] * work.raw[j] < -_GREAT_IMPROVEMENT else work.raw[j]
        step = clip(work.raw[j], -2.0, 2.0) - memory.wander[j]
        memory.wander[j] += at.hours / _WANDER_HOURS * step if step == step and roles.form[j] != FAILURES else 0.0
    for j in range(p + 1):
        volatility, noise = np.float64(memory.volatility[j]), work.raw[j]
        # Bounded, or a slow slide would pass for noise. Only a cell that began as a new one may be above the bound.
        most = max(volatility, _MOST_VOLATILITY)
        moved = volatility + at.hours / tuning.volatility_hours * (clip(noise * noise, 0.0, 4 * most) - volatility)
        memory.volatility[j] = min(moved, most) if moved == moved else volatility
    if traffic == traffic:
        memory.shape[at.hour] += at.hours / tuning.shape_days * clip(traffic, -2 * work.spread[p], 2 * work.spread[p])


@compiled
def track_change(at: Moment, changed: bool, memory: Memory, roles: Roles, network: Network, work: Work) -> bool:
    """Follow a change in progress. True when it has just become the baseline."""
    scalars = memory.scalars
    if not scalars[slots.CHANGE_HOURS]:
        if not changed:
            return False
        _start_trial(memory)
    elapsed = min(at.gap, 6.0)
    scalars[slots.DAY_HOURS] += elapsed
    scalars[slots.CHANGE_HOURS] += elapsed
    scalars[slots.CALM_HOURS] = 0.0 if changed else scalars[slots.CALM_HOURS] + elapsed
    if scalars[slots.CALM_HOURS] >= 24:
        scalars[slots.CHANGE_HOURS] = scalars[slots.TRIAL_IDLE_HOURS] = 0
        return False
    size = 0.0
    for j in range(len(work.z)):
        size = abs(work.z[j]) if abs(work.z[j]) > size else size
    scalars[slots.DAY_SIZE] += math.sqrt(size)
    scalars[slots.DAY_RECORDS] += 1
    if not scalars[slots.LOST]:
        _follow_trial(at, memory, roles, network, work)
    if scalars[slots.DAY_HOURS] < 24 - at.hours / 2:
        return False
    scalars[slots.DAY_HOURS] -= 24
    size = scalars[slots.DAY_SIZE] / scalars[slots.DAY_RECORDS]
    scalars[slots.DAY_SIZE] = scalars[slots.DAY_RECORDS] = 0
    if 0.7 * size <= scalars[slots.USUAL_SIZE] <= size / 0.7:
        scalars[slots.STABLE_DAYS] += 1
    else:
        scalars[slots.STABLE_DAYS], scalars[slots.USUAL_SIZE] = 1, size
    if scalars[slots.STABLE_DAYS] < STABLE_DAYS:
        return False
    _accept_trial(memory)
    return True


@compiled
def _start_trial(memory: Memory) -> None:
    for j in range(len(memory.level)):
        memory.trial_level[j] = memory.level[j]
    for hour in range(24):
        memory.trial_shape[hour] = 0
    for slot in range(slots.CHANGE_HOURS, slots.USUAL_SIZE + 1):
        memory.scalars[slot] = 0


@compiled
def _follow_trial(at: Moment, memory: Memory, roles: Roles, network: Network, work: Work) -> None:
    compare(memory.trial_level, roles, work)
    rate = at.hours / clip(np.float64(memory.scalars[slots.CHANGE_HOURS]), at.hours, 48.0)
    traffic = weight = 0.0
    for j in range(len(memory.level)):
        if work.residual[j] == work.residual[j]:
            traffic += network.weights[j] * work.residual[j]
            weight += network.weights[j]
            _move(memory.trial_level, j, rate * work.residual[j], work.centre[j], roles)
    if weight:
        memory.trial_shape[at.hour] += (1 - 0.6**at.hours) * (traffic / weight - memory.trial_shape[at.hour])


@compiled
def _accept_trial(memory: Memory) -> None:
    scalars = memory.scalars
    if scalars[slots.LOST] and scalars[slots.TRIAL_IDLE_HOURS] == 0xFFFFFF:
        scalars[slots.LOSS_ACCEPTED] = 1
    else:
        scalars[slots.IDLE_HOURS] = int(scalars[slots.IDLE_HOURS]) | int(scalars[slots.TRIAL_IDLE_HOURS])
        for j in range(len(memory.level)):
            memory.level[j], memory.wander[j] = memory.trial_level[j], 0
        for hour in range(24):
            memory.shape[hour] += memory.trial_shape[hour]
    for j in range(len(memory.drift)):
        memory.drift[j] = 0
    scalars[slots.LOST] = scalars[slots.CHANGE_HOURS] = scalars[slots.TRIAL_IDLE_HOURS] = 0
