"""The usual range of each KPI in its own units, and how much it is to blame."""

import math

import numpy as np

from cellwatch_models.detector.compiling import compiled
from cellwatch_models.detector.profiles import Network, Profiles
from cellwatch_models.detector.profiling.habits import DOWN_SHARE
from cellwatch_models.detector.roles import ANSCOMBE, FAILURES, ROOTED, UNSCORED, Floats, Roles
from cellwatch_models.detector.tracking.conditions import OUTAGE, SERVING, SLEEPING
from cellwatch_models.detector.tracking.memory import SETTLED, Memory
from cellwatch_models.detector.tracking.residuals import Moment, Work, clip, unroot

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
        level += 0.0 if memory.seen[j] >= SETTLED and roles.form[j] != UNSCORED else math.nan
        expected[j] = level * unroot(centre) if rooted else level + least * centre
        low[j] = level * unroot(lower) if rooted else level + least * lower
        high[j] = level * unroot(upper) if rooted else level + least * upper
    for j in range(p):
        if roles.form[j] == FAILURES or roles.down[j]:
            expected[j], low[j], high[j] = _from_shares(j, expected[j], low[j], high[j], roles, work)
    for j in range(p):
        lowest, highest = roles.lowest[j], roles.highest[j]
        expected[j] = clip(np.float64(expected[j]), lowest, highest)
        low[j], high[j] = clip(np.float64(low[j]), lowest, highest), clip(np.float64(high[j]), lowest, highest)


@compiled
def _from_shares(
    j: int, usual: float, lower: float, upper: float, roles: Roles, work: Work
) -> tuple[float, float, float]:
    """A share of failures or of lost time, and its range, in the KPI's own units."""
    usual = clip(np.float64(usual), 0.0, math.inf)
    if roles.form[j] == FAILURES:
        attempts, reach = work.attempts[j], RANGE_SPREADS / 2 * work.spread[j]
        count = math.sqrt(usual * attempts + ANSCOMBE)
        fewest, most = clip(count - reach, 0.0, math.inf), count + reach
        lower, upper = (fewest * fewest - ANSCOMBE) / attempts, (most * most - ANSCOMBE) / attempts
    origin, scale = roles.origin[j], (work.attempts[j] if roles.per_attempt[j] else 1.0) / roles.unit[j]
    best, worst = (clip(np.float64(lower), 0.0, math.inf) - origin) * scale, (upper - origin) * scale
    return ((usual - origin) * scale, best, worst) if scale > 0 else ((usual - origin) * scale, worst, best)


@compiled
def apportion(condition: int, network: Network, memory: Memory, roles: Roles, work: Work, blame: Floats) -> int:
    """Blame is a squared residual, more for one that has lasted. Returns the KPI that has most, or −1."""
    p, lost = len(blame), condition != SERVING and condition <= SLEEPING
    traffic, first, top = _weight_of(work.z[p], memory.drift[p]), 1.0, 0
    for j in range(p):
        blame[j] = _weight_of(work.z[j], memory.drift[j]) if roles.bad[j] * work.z[j] >= 0 else 0.0
    for j in range(p):
        # The common traffic is blamed on the KPIs that moved with it, and most on the first that counts traffic.
        if (roles.carried[j] or network.weights[j] > 0) and (lost or work.residual[j] * work.z[p] > 0):
            blame[j] = max(np.float64(blame[j]), traffic * (first if roles.carried[j] else 0.5))
            first *= 0.9 if roles.carried[j] else 1.0
        elif condition == OUTAGE and roles.down[j] and work.value[j] >= DOWN_SHARE:
            blame[j] = 2 * traffic + 1
        top = j if blame[j] > blame[top] else top
    return top if blame[top] > 0 else -1


@compiled
def _weight_of(z: float, drift: float) -> float:
    return z * z + (2 * z * drift if z * drift > 0 else 0.0) if z == z else 0.0
