"""Episodes: a cell's run from a row at warning or above until it has been quiet for a while."""

import math

import numpy as np

from cellwatch_models.detector.roles import Doubles, Flags, Floats, Integers

QUIET_PERIODS = 3
LINGERING_SHARE = 0.6
"""A row is not quiet while its score is above this share of the warning cut-off."""
_LEAST_CUT = 7.0
_FEWEST_EPISODES = 40
_LOWEST_BASE = 4.5
_FAR = 1.2
_MOST_SCALE = 1.8
"""Nats by which healthy peaks grow for each factor of e in rarity."""


def find_episodes(cells: Integers, scores: Floats, cut: float) -> tuple[Integers, Integers, Doubles]:
    """The first row, last row and peak score of each."""
    restless = np.flatnonzero(scores >= LINGERING_SHARE * cut)
    if not len(restless):
        return restless, restless, np.zeros(0)
    apart = (np.diff(restless) > QUIET_PERIODS) | (np.diff(cells[restless]) != 0)
    starts = np.flatnonzero(np.append(True, apart))
    peaks = np.maximum.reduceat(scores[restless], starts).astype(np.float64)
    lasts = restless[np.append(starts[1:], len(restless)) - 1]
    opened = peaks >= cut
    return restless[starts][opened], lasts[opened], peaks[opened]


def find_faults(cells: Integers, scores: Floats, cell_days: float) -> Flags:
    """The rows of episodes so far beyond the tail of the rest that they must be real faults.

    The tail is fitted to frequent, small episodes, among which faults are few even in a troubled network.
    """
    base, first, last, peaks = _highest(cells, scores, max(cell_days, _FEWEST_EPISODES))
    healthy = np.ones(len(peaks), bool)
    for _ in range(4 if len(peaks) >= 3 else 0):
        scale = float(np.clip(np.median(peaks[healthy] - base) / math.log(2), 1.0, _MOST_SCALE))
        healthy = peaks <= base + _FAR * scale * math.log(5 * len(peaks))
    faulty = np.zeros(len(scores), bool)
    for start, end in zip(first[~healthy], last[~healthy], strict=True):
        # Only as far as it is raised: at so low a cut-off, an episode takes in its healthy surroundings.
        raised = start + np.flatnonzero(scores[start : end + 1] >= base)
        faulty[raised[0] : raised[-1] + 1] = True
    return faulty


def fit_cuts(cells: Integers, scores: Floats, warnings: float, criticals: float) -> tuple[float, float]:
    """The cut-offs at which these healthy rows would open so many episodes.

    A large network's budget allows a sample only a few, so an exponential tail is fitted to the peaks.
    """
    base, _, _, peaks = _highest(cells, scores, max(3 * warnings, _FEWEST_EPISODES))
    warning = critical = 0.0
    if len(peaks) >= 3:
        scale = float(np.mean(peaks - base))
        warning, critical = (base + scale * math.log(len(peaks) / allowed) for allowed in (warnings, criticals))
    # Scores are surprises in nats, and one record in a thousand has this much.
    warning = max(warning, _LEAST_CUT)
    return warning, max(critical, warning + math.log(warnings / criticals))


def _highest(cells: Integers, scores: Floats, wanted: float) -> tuple[float, Integers, Integers, Doubles]:
    """The highest cut-off that gives about so many episodes, and those."""
    base = max(float(np.quantile(scores, 1 - min(wanted / len(scores), 0.1))), _LOWEST_BASE)
    while len((found := find_episodes(cells, scores, base))[0]) < wanted and base > _LOWEST_BASE:
        base *= 0.96
    return base, *found
