"""The usual range of each KPI in its own units, and how much it is to blame. A compiled step of `tracking.track`."""

import math

import numpy as np

from cellwatch_models.detector.compiling import compiled
from cellwatch_models.detector.conditions import OUTAGE, SLEEPING
from cellwatch_models.detector.memory import SETTLED, Memory
from cellwatch_models.detector.profiles import Network, Profiles
from cellwatch_models.detector.residuals import Moment, Work, clip, unroot
from cellwatch_models.detector.roles import FAILURES, ROOTED, UNSCORED, Floats, Roles

RANGE_SPREADS = 2.0


@compiled
def usual_ranges(
    at: Moment, traffic: float, profiles: Profiles, memory: Memory, roles: Roles, work: Work,
    expected: Floats, low: Floats, high: Floats,
) -> None:  # fmt: skip
    """Demand is expected from the profile alone, and other KPIs given the traffic that the cell carried."""
    p, slope = len(expected), profiles.slope[at.cell]
    below, above = profiles.traffic_spread[at.cell, 0, at.hour], profiles.traffic_spread[at.cell, 1, at.hour]
    known = traffic if traffic == traffic else 0.0
    for j in range(p):
        own = work.spread[j] * work.spread[j] * clip(np.float64(memory.volatility[j]), 0.8, math.inf)
        shared = slope[j] * slope[j] * clip(np.float64(memory.volatility[p]), 0.8, math.inf) if roles.demand[j] else 0.0
        centre = work.centre[j] + (0.0 if roles.demand[j] else slope[j] * known)
        lower = centre - RANGE_SPREADS * math.sqrt(own + shared * below * below)
        upper = centre + RANGE_SPREADS * math.sqrt(own + shared * above * above)
        level, least, rooted = np.float64(memory.level[j]), roles.least[j], roles.form[j] == ROOTED
        level = level if memory.seen[j] >= SETTLED and roles.form[j] != UNSCORED else math.nan
        expected[j] = level * unroot(centre) if rooted else level + least * centre
        low[j] = level * unroot(lower) if rooted else level + least * lower
        high[j] = level * unroot(upper) if rooted else level + least * upper
    for j in range(p):
        if roles.form[j] == FAILURES or roles.down[j]:
            middle, lower, upper = clip(np.float64(expected[j]), 0.0, math.inf), np.float64(low[j]), np.float64(high[j])
            if roles.form[j] == FAILURES:
                attempts, reach = work.attempts[j], RANGE_SPREADS / 2 * work.spread[j]
                count = math.sqrt(middle * attempts + 0.375)
                lower = (clip(count - reach, 0.0, math.inf) ** 2 - 0.375) / attempts
                upper = ((count + reach) ** 2 - 0.375) / attempts
            scale = (work.attempts[j] if roles.per_attempt[j] else 1.0) / roles.unit[j]
            whole = max(1.0, middle) if roles.unit[j] != 1 else math.inf
            lower, upper = (
                (clip(lower, 0.0, whole) - roles.origin[j]) * scale,
                (clip(upper, 0.0, whole) - roles.origin[j]) * scale,
            )
            expected[j] = (middle - roles.origin[j]) * scale
            low[j], high[j] = (lower, upper) if scale > 0 else (upper, lower)


@compiled
def apportion(condition: int, network: Network, memory: Memory, roles: Roles, work: Work, blame: Floats) -> int:
    """Blame is a squared residual, more for one that has lasted. Returns the KPI that has most."""
    p = len(blame)
    traffic = _weight_of(work.z[p], memory.drift[p])
    first = 1.0
    for j in range(p):
        blame[j] = _weight_of(work.z[j], memory.drift[j]) if roles.bad[j] * work.z[j] >= 0 else 0.0
    if condition == OUTAGE or condition == SLEEPING:
        for j in range(p):
            traffic = max(traffic, 2 * blame[j], 100.0)
    top = 0
    for j in range(p):
        # The common traffic is blamed on the KPIs that moved with it, and most on the first that counts traffic.
        moved = work.residual[j] * work.z[p] > 0 or condition == SLEEPING or condition == OUTAGE
        if roles.demand[j] and moved and (roles.carried[j] or network.weights[j] > 0):
            blame[j] = max(blame[j], traffic * (first if roles.carried[j] else 0.5))
            first = 0.9 * first if roles.carried[j] else first
        elif condition == OUTAGE and roles.down[j] and work.value[j] > 0:
            blame[j] = 2 * traffic
        top = j if blame[j] > blame[top] else top
    return top


@compiled
def _weight_of(z: float, drift: float) -> float:
    return z * z + (2 * z * drift if z * drift > 0 else 0.0) if z == z else 0.0
