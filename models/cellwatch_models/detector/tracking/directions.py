"""Tests along the directions that faults take.

A mixture looks in every direction at once, and so needs a large shift in any one. Each test gives the record's
distance along one direction, in spreads.
"""

import math

import numpy as np

from cellwatch_models.detector.compiling import compiled
from cellwatch_models.detector.profiles import Network, Profiles
from cellwatch_models.detector.roles import FAILURES, Floats, Roles
from cellwatch_models.detector.tracking.residuals import Moment, Work
from cellwatch_models.detector.tuning import Tuning

TRAFFIC, WORST_KPI, QUALITY, OTHER_HOUR, N_TESTS = range(5)
_QUALITY_ALONE = 0.8
_EITHER_WAY_ALONE = 0.4


@compiled
def test_directions(
    at: Moment, profiles: Profiles, network: Network, roles: Roles, tuning: Tuning, work: Work, out: Floats
) -> None:
    p = len(roles.form)
    worst = quality = count = 0.0
    for j in range(p):
        z = work.z[j] if work.z[j] == work.z[j] else 0.0
        worse = roles.bad[j] * z
        # Counts of failures have a known noise. Other KPIs have heavier tails, and count for less alone.
        alone = worse * (_QUALITY_ALONE if roles.quality[j] else 1.0) if roles.bad[j] else _EITHER_WAY_ALONE * abs(z)
        worst = max(worst, alone)
        quality += worse * roles.quality[j]
        count += roles.quality[j] and work.z[j] == work.z[j]
    out[TRAFFIC] = work.z[p] if work.z[p] == work.z[p] else 0.0
    out[WORST_KPI], out[QUALITY] = worst, quality / math.sqrt(max(count, 1.0))
    out[OTHER_HOUR] = _like_other_hour(at, profiles, network, roles, tuning, work)


@compiled
def _like_other_hour(
    at: Moment, profiles: Profiles, network: Network, roles: Roles, tuning: Tuning, work: Work
) -> float:
    """How much better the profile of twelve hours away fits: day at night or night by day, as under a wrong clock."""
    p, slots = len(roles.form), profiles.shape.shape[1]
    now, then = profiles.shape[at.cell, at.slot], profiles.shape[at.cell, (at.slot + slots // 2) % slots]
    step, slope = profiles.step[at.cell], profiles.slope[at.cell]
    traffic = along = length = 0.0
    for j in range(p):
        traffic += network.weights[j] * step[j] * (np.float64(then[j]) - now[j])
    for j in range(p):
        shift = (step[j] * (np.float64(then[j]) - now[j]) - slope[j] * traffic) / work.spread[j]
        shift = max(shift * roles.bad[j], -tuning.good_side) * roles.bad[j] if roles.bad[j] else shift
        usable = roles.form[j] != FAILURES and work.z[j] == work.z[j]
        along += shift * work.z[j] if usable else 0.0
        length += shift * shift if usable else 0.0
    if work.z[p] == work.z[p]:
        shift = traffic / profiles.traffic_spread[at.cell, int(traffic > 0), at.hour]
        along, length = along + shift * work.z[p], length + shift * shift
    # The root of twice the log-likelihood ratio, which is the distance itself when the record lies right there.
    return math.sqrt(max(2 * along - length, 0.0))
