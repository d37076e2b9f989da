"""One record against its cell's profile."""

import math
from typing import NamedTuple

import numpy as np

from cellwatch_models.detector.compiling import compiled
from cellwatch_models.detector.profiles import (
    LOAD_STEPS,
    LOWEST_LOAD,
    SPREAD_PARTS,
    SPREAD_UNIT,
    Network,
    Profiles,
)
from cellwatch_models.detector.roles import (
    ANSCOMBE,
    FAILURES,
    LARGEST,
    OFFSET,
    PLAIN,
    ROOTED,
    UNSCORED,
    Doubles,
    Floats,
    Roles,
)
from cellwatch_models.detector.tracking.memory import OTHER_DAY, Memory
from cellwatch_models.detector.tuning import Tuning

_LARGEST_RESIDUAL = 1e6
_ABRUPT = 4.0


class Moment(NamedTuple):
    cell: int
    """The row of its profile."""
    slot: int
    hour: int
    weekend: int
    hours: float
    """The length of a period."""
    gap: float
    """Hours since the cell's last record."""


class Work(NamedTuple):
    """By KPI, for the record in hand. The last three have one more entry, for the common traffic."""

    value: Doubles
    """On its own scale, and NaN if it cannot be judged."""
    centre: Doubles
    residual: Doubles
    attempts: Doubles
    floor: Doubles
    spread: Doubles
    raw: Doubles
    """The residual in the profile's spreads."""
    z: Doubles
    """The same, allowing for the cell's recent volatility."""


@compiled
def clip(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value


@compiled
def root(relative: float) -> float:
    return math.sqrt(math.sqrt(relative + OFFSET))


@compiled
def unroot(centre: float) -> float:
    square = clip(centre, 0.0, LARGEST) * centre
    return clip(square * square - OFFSET, 0.0, LARGEST)


@compiled
def read(values: Floats, roles: Roles, work: Work) -> None:
    for j in range(len(values)):
        value = roles.origin[j] + roles.unit[j] * clip(np.float64(values[j]), -LARGEST, LARGEST)
        work.value[j] = 0.0 if value < 0 and roles.form[j] != PLAIN else value


@compiled
def _other_day_share(memory: Memory) -> float:
    """The chance that today is a holiday, or a working day at a weekend. One day in twenty is."""
    evidence = memory.scalars[OTHER_DAY]
    return 1 / (1 + math.exp(3 - evidence)) if evidence > 0 else 0.0


@compiled
def weigh_day_type(
    at: Moment, traffic: float, profiles: Profiles, network: Network, memory: Memory, tuning: Tuning
) -> bool:
    """Learn from the traffic which type of day this is. True if the calendar was right after all."""
    if traffic != traffic:
        return False
    spread, other = np.float64(profiles.traffic_spread[at.cell, int(traffic > 0), at.hour]), 0.0
    for j in range(len(network.weights)):
        other += network.weights[j] * profiles.step[at.cell, j] * profiles.weekend[at.cell, at.hour, j]
    other = -other if at.weekend else other
    by_calendar = traffic + _other_day_share(memory) * other
    if abs(traffic) > _ABRUPT * spread:
        # A holiday shows gradually, as the morning fails to rise. A jump is no evidence for one.
        mistaken = bool(abs(by_calendar) < abs(traffic) - spread)
        memory.scalars[OTHER_DAY] *= not mistaken
        return mistaken
    evidence = clip(other * (2 * by_calendar - other) / (2 * spread * spread), -3.0, 3.0)
    kept = memory.scalars[OTHER_DAY] * (1 - 0.1 * at.hours) if at.slot and at.gap < 6 else 0.0
    memory.scalars[OTHER_DAY] = clip(kept + tuning.holidays * at.hours * evidence, 0.0, 7.0)
    return False


@compiled
def expect(at: Moment, profiles: Profiles, memory: Memory, roles: Roles, work: Work) -> None:
    slots = profiles.shape.shape[1]
    place = (at.slot + 0.5) * 24 / slots + 23.5
    before, onward = int(place) % 24, place - int(place)
    shape, slope, step = profiles.shape[at.cell, at.slot], profiles.slope[at.cell], profiles.step[at.cell]
    early, late = profiles.weekend[at.cell, before], profiles.weekend[at.cell, (before + 1) % 24]
    weekend = abs(at.weekend - _other_day_share(memory))
    early_share, late_share, shift = weekend * (1 - onward), weekend * onward, np.float64(memory.shape[at.hour])
    for j in range(len(step)):
        centre = step[j] * (shape[j] + early_share * early[j] + late_share * late[j]) + slope[j] * shift
        work.centre[j] = clip(centre + 1, OFFSET**0.25, LARGEST) if roles.form[j] == ROOTED else centre


@compiled
def compare(level: Floats, roles: Roles, work: Work) -> None:
    """Residuals on the profile's scale, and the least change on that scale."""
    for j in range(len(level)):
        rooted, centre = roles.form[j] == ROOTED, work.centre[j]
        inverse = 1 / (np.float64(level[j]) if rooted else roles.least[j])
        plain = (work.value[j] - level[j]) * inverse
        work.residual[j] = (root(work.value[j] * inverse) if rooted else plain) - centre
        above = math.sqrt(math.sqrt(centre * centre * centre * centre + roles.least[j] * inverse))
        work.floor[j] = above - centre if rooted else 1.0


@compiled
def common_traffic(
    at: Moment, profiles: Profiles, network: Network, memory: Memory, work: Work
) -> tuple[float, float, float, float]:
    """The residual that the traffic KPIs share, the traffic and its expectation against the level, and their weight."""
    moved = slopes = carried = expected = weight = expected_anyway = 0.0
    for j in range(len(network.weights)):
        if network.weights[j] > 0:
            share = network.weights[j]
            expected_anyway += share * unroot(work.centre[j])
            if work.residual[j] == work.residual[j]:
                weight += share
                moved += share * work.residual[j]
                slopes += share * profiles.slope[at.cell, j]
                carried += share * work.value[j] / memory.level[j]
                expected += share * unroot(work.centre[j])
    if weight == 0:
        return math.nan, expected_anyway, expected_anyway, 0.0
    return moved / clip(slopes, 0.5 * weight, 2 * weight), carried / weight, expected / weight, weight


@compiled
def count_attempts(load: float, memory: Memory, roles: Roles, work: Work) -> None:
    """The attempts behind each KPI of failures. Where they are missing, the traffic carried stands in."""
    for j in range(len(roles.form)):
        if roles.form[j] == FAILURES:
            source, attempts = roles.attempts[j], 1.0
            if source >= 0:
                attempts = work.value[source]
                if roles.per_attempt[j]:
                    work.value[j] /= attempts
                elif attempts != attempts:
                    attempts = 0.5 * load * memory.level[source]
            if not attempts > 0:
                work.value[j] = math.nan
            work.attempts[j] = clip(attempts * roles.attempts_factor[j], 0.0, 1e12)
            work.residual[j] = (work.value[j] - memory.level[j]) / roles.least[j] - work.centre[j]


@compiled
def standardise(
    at: Moment, traffic: float, load: float, weight: float,
    profiles: Profiles, network: Network, memory: Memory, roles: Roles, tuning: Tuning, work: Work,
) -> None:  # fmt: skip
    """Each KPI's residual given the common traffic, and the common traffic's own, in spreads."""
    p = len(roles.form)
    traffic_spread = np.float64(profiles.traffic_spread[at.cell, int(traffic > 0), at.hour])
    known = traffic if weight > 0 else 0.0
    # With traffic KPIs missing, part of the common residual is unknown.
    unknown = traffic_spread**2 * (clip(0.1 * (1 / weight - 1), 0.0, 1.0) if weight > 0 else 1.0)
    place = clip(math.log2(load / LOWEST_LOAD + 1), 0.0, LOAD_STEPS - 1.001)
    lower, upper, onward = network.load_noise[int(place)], network.load_noise[int(place) + 1], place - int(place)
    slope, spread = profiles.slope[at.cell], profiles.spread[at.cell]
    by_hour = profiles.spread_shape[at.cell, at.hour * SPREAD_PARTS // 24]
    for j in range(p):
        work.spread[j] = spread[j] * (by_hour[j] * SPREAD_UNIT) * (lower[j] + onward * (upper[j] - lower[j]))
        work.raw[j] = work.residual[j] - slope[j] * known
    for j in range(p):
        if roles.form[j] == FAILURES:
            usual = clip(memory.level[j] + work.centre[j] * roles.least[j], 0.0, LARGEST) * work.attempts[j] + ANSCOMBE
            work.raw[j] = 2 * (math.sqrt(work.value[j] * work.attempts[j] + ANSCOMBE) - math.sqrt(usual))
            work.floor[j] = 2 * (math.sqrt(usual + roles.least[j] * work.attempts[j]) - math.sqrt(usual))
        elif roles.form[j] == UNSCORED or network.weights[j] > 0.999 * weight > 0:
            # A lone traffic KPI is the common traffic, and has nothing left over.
            work.raw[j] = math.nan
    for j in range(p):
        floor = tuning.least_share * work.floor[j]
        work.spread[j] = math.sqrt(work.spread[j] * work.spread[j] + floor * floor + unknown * slope[j] * slope[j])
        work.raw[j] /= work.spread[j]
    work.spread[p], work.raw[p] = traffic_spread, traffic / traffic_spread
    for j in range(p + 1):
        work.raw[j] = clip(work.raw[j], -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        work.z[j] = work.raw[j] / math.sqrt(clip(np.float64(memory.volatility[j]), 0.8, LARGEST))


@compiled
def temper(load: float, memory: Memory, roles: Roles, tuning: Tuning, work: Work, out: Floats) -> None:
    """Leave in each residual only what matters, and write it compressed, as the mixture sees it."""
    p, users = len(roles.form), load / (load + tuning.few_users) if load > 0 else 1.0
    for j in range(p):
        z = work.z[j] * (users if roles.quality[j] else 1.0) - tuning.wander * memory.wander[j]
        work.z[j] = -tuning.good_side * roles.bad[j] if roles.bad[j] * z < -tuning.good_side else z
    for j in range(p + 1):
        over = work.z[j] / tuning.knee
        out[j] = work.z[j] / math.sqrt(math.sqrt(1 + over * over))
