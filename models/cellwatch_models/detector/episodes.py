"""Episodes: a cell's run from a row at warning or above until it has been quiet for a while."""

import math

import numpy as np

from cellwatch_models.detector.roles import Doubles, Flags, Floats, Integers

QUIET_PERIODS = 3
LINGERING_SHARE = 0.6
"""A row is not quiet while its score is above this share of the warning cut-off."""
_LEAST_CUT = 7.0
_FEWEST_EPISODES = 30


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


def fit_cuts(cells: Integers, scores: Floats, warnings: float, criticals: float) -> tuple[float, float, Flags]:
    """The cut-offs at which these rows would open so many episodes, and the rows of episodes taken for real faults.

    A large network's budget allows a sample only a few episodes, so the cut-offs come from a tail fitted to the peaks.
    """
    wanted = max(3 * warnings, _FEWEST_EPISODES)
    base = float(np.quantile(scores, 1 - min(wanted / len(scores), 0.1)))
    first, last, peaks = find_episodes(cells, scores, base)
    while len(peaks) < wanted and base > 3:
        base *= 0.95
        first, last, peaks = find_episodes(cells, scores, base)
    faulty = np.zeros(len(scores), bool)
    if len(peaks) < 3 or base <= 0:
        return _LEAST_CUT, 1.5 * _LEAST_CUT, faulty
    # Peaks fall off like a power of the score: exponentially in its logarithm.
    excess = np.log(peaks / base)
    scale = float(np.median(excess)) / math.log(2)
    for _ in range(3):
        healthy = excess <= scale * math.log(5 * len(peaks))
        scale = float(excess[healthy].mean())
    for start, end in zip(first[~healthy], last[~healthy], strict=True):
        faulty[start : end + 1] = True
    warning, critical = (base * (healthy.sum() / allowed) ** scale for allowed in (warnings, criticals))
    warning = max(warning, _LEAST_CUT)
    return warning, max(critical, 1.1 * warning if criticals < warnings else warning), faulty
