"""Adds up a cell's recent surprises into its score."""

import math

import numpy as np
from numba import njit

from cellwatch_models.detector.memory import DEGRADATION_EVIDENCE, LAST_SURPRISE, LIKELIHOOD_EVIDENCE
from cellwatch_models.detector.roles import Floats, Integers
from cellwatch_models.detector.tuning import Tuning


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
def accumulate(state: Floats, cells: Integers, gaps: Floats, surprises: Floats, hours: float, tuning: Tuning, out: Floats) -> None:
    """`surprises` is (tests, n). A record's own surprise counts in full, so that one grave period alerts at once."""
    gain = hours**tuning.b
    for i in range(len(cells)):
        memory = state[cells[i]]
        fade = math.exp(-gaps[i] / tuning.evidence_hours)
        largest = max(surprises[0, i], surprises[1, i])
        # The surprise has collapsed: the fault is over.
        if largest < memory[LAST_SURPRISE] / 3 and memory[LAST_SURPRISE] > 9:
            fade = 0.0
        memory[LAST_SURPRISE] = largest
        score = 0.0
        for test in range(2):
            surprise = surprises[test, i]
            past = min(fade * memory[LIKELIHOOD_EVIDENCE + test], surprise * surprise * (1+tuning.c))
            score = max(score, past + surprise)
            memory[LIKELIHOOD_EVIDENCE + test] = max(past + gain * (min(surprise, tuning.evidence_cap) - tuning.evidence_reference), 0.0)
        out[i] = score
