"""What one record says of the cell's service."""

import math

from cellwatch_models.detector.compiling import compiled
from cellwatch_models.detector.profiles import Profiles
from cellwatch_models.detector.profiling import habits
from cellwatch_models.detector.roles import Floats, Roles
from cellwatch_models.detector.rows import Condition
from cellwatch_models.detector.tracking.memory import (
    EMPTY_RUN,
    EMPTY_SHARE,
    IDLE_HOURS,
    LAST_LOAD,
    LOSS_ACCEPTED,
    LOST,
    TRIAL_IDLE_HOURS,
    Memory,
)
from cellwatch_models.detector.tracking.residuals import Moment, Work, root, unroot

SERVING, OUTAGE, SLEEPING, PLANNED = (int(condition) for condition in Condition)
RESTING = 4
"""Without service, as the cell often is at this hour. It is reported as serving, and nothing is judged or learned."""
_BUSY = 0.8
_NO_LOAD = 0.004
_BEYOND_CHANCE = 13.0
"""Nats: about one record in half a million."""


@compiled
def diagnose(
    at: Moment, values: Floats, load: float, expected_load: float, learning: bool,
    profiles: Profiles, memory: Memory, roles: Roles, work: Work,
) -> int:  # fmt: skip
    down = planned = 0.0
    for j in range(len(values)):
        if roles.down[j] and work.value[j] > down:
            down = work.value[j]
        elif roles.planned[j] and work.value[j] > planned:
            planned = work.value[j]
    idle, unsure = _is_idle(at, values, memory, roles, work)
    is_down = down >= habits.DOWN_SHARE
    scalars = memory.scalars
    was_busy = scalars[LAST_LOAD] > _BUSY and expected_load > _BUSY and at.gap < 1.5 * at.hours
    scalars[LAST_LOAD] = 0.0 if unsure else load

    lost_traffic = 1.0 if idle or unsure else 1 - load / expected_load if work.z[len(values)] < -2 else 0.0
    # Counters time whole seconds of a period, while traffic comes unevenly: allow twice the loss.
    if planned > 0.05 and 0.05 < max(down, lost_traffic) <= 2 * planned:
        return PLANNED
    if not (idle or is_down):
        if not unsure:
            scalars[LOST] = scalars[LOSS_ACCEPTED] = 0
        return SERVING
    if scalars[LOSS_ACCEPTED]:
        return RESTING
    near = 0x7 << at.hour
    near = (near >> 1 | near << 23 | near >> 25) & 0xFFFFFF
    scalars[TRIAL_IDLE_HOURS] = int(scalars[TRIAL_IDLE_HOURS]) | near
    if learning and not is_down:
        scalars[IDLE_HOURS] = int(scalars[IDLE_HOURS]) | near
        return SERVING
    habit = profiles.habit[at.cell, habits.DOWN if is_down else habits.IDLE, at.weekend, at.hour]
    # A cell that sleeps now and then does so at low load.
    if was_busy and habit == habits.AT_TIMES and not is_down:
        habit = habits.NEVER
    if int(scalars[IDLE_HOURS]) >> at.hour & 1 and not (is_down and learning):
        habit = habits.OFTEN
    if habit == habits.NEVER and not is_down and not _expects_traffic(memory, roles, work):
        habit = habits.AT_TIMES
    # A loss of service does not end because an hour comes at which it would have been usual.
    if habit == habits.NEVER or scalars[LOST] or (not is_down and _lacks_signalling(at, profiles, roles, work)):
        scalars[LOST] = OUTAGE if is_down else SLEEPING
        return OUTAGE if is_down else SLEEPING
    return RESTING if habit == habits.OFTEN or is_down else SERVING


@compiled
def _is_idle(at: Moment, values: Floats, memory: Memory, roles: Roles, work: Work) -> tuple[bool, bool]:
    """Whether the cell carried no traffic, and whether the record leaves that open."""
    zeros, carriers, telling, has_users = 0, 0, False, False
    for j in range(len(values)):
        if roles.carried[j]:
            if work.value[j] > 0:
                _end_empty_run(at, memory)
                return False, False
            carriers += memory.level[j] == memory.level[j]
            zeros += work.value[j] == 0
            telling |= work.value[j] == 0 and memory.level[j] > 10 * roles.least[j]
        elif roles.needs_users[j]:
            has_users |= abs(values[j]) > 0
        elif roles.load[j]:
            has_users |= work.value[j] > 0.5 * memory.level[j] * unroot(work.centre[j]) > 0
    if zeros and (zeros >= carriers or (telling and (zeros > 1 or not has_users))):
        return True, False
    if not carriers or has_users:
        _end_empty_run(at, memory)
        return False, carriers > 0 and memory.scalars[LOST] > 0
    # One such record may be a counter group that came early. A run of them, in a cell that rarely sends any, is not.
    memory.scalars[EMPTY_RUN] += 1
    if (
        memory.scalars[LOST]
        or -memory.scalars[EMPTY_RUN] * math.log(memory.scalars[EMPTY_SHARE] + 1e-4) > _BEYOND_CHANCE
    ):
        return True, False
    return False, True


@compiled
def _end_empty_run(at: Moment, memory: Memory) -> None:
    memory.scalars[EMPTY_SHARE] += at.hours / 96 * ((memory.scalars[EMPTY_RUN] == 1) - memory.scalars[EMPTY_SHARE])
    memory.scalars[EMPTY_RUN] = 0


@compiled
def _expects_traffic(memory: Memory, roles: Roles, work: Work) -> bool:
    """Enough of it that none would not be chance."""
    for j in range(len(roles.carried)):
        if roles.carried[j] and memory.level[j] * unroot(work.centre[j]) > 12 * roles.least[j]:
            return True
    return False


@compiled
def set_aside(condition: int, load: float, expected_load: float, roles: Roles, work: Work) -> None:
    """Without traffic the other KPIs mean nothing, and if that is planned or usual then nothing does."""
    p, lost = len(roles.down), condition != SERVING and condition <= SLEEPING
    if condition == SERVING and not (load < _NO_LOAD and work.z[p] == work.z[p]):
        return
    for j in range(p):
        if not (roles.down[j] and condition <= OUTAGE):
            work.z[j] = work.raw[j] = math.nan
    if condition > SLEEPING:
        work.z[p] = work.raw[p] = math.nan
    elif lost and work.z[p] != work.z[p] and expected_load > 0:
        # Traffic left empty by a cell out of service is none.
        work.z[p] = work.raw[p] = (root(0.0) - root(expected_load)) / work.spread[p]


@compiled
def _lacks_signalling(at: Moment, profiles: Profiles, roles: Roles, work: Work) -> bool:
    """An idle cell still broadcasts. One that uses far less than it ever has is not merely idle."""
    index = 0
    for j in range(len(roles.load)):
        if roles.load[j]:
            least = profiles.least_load[at.cell, index]
            if least > 5 * roles.least[j] and work.value[j] < 0.1 * least:
                return True
            index += 1
    return False
