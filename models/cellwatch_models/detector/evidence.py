"""Turns a record's log-likelihood and directed tests into surprises, and adds each up over recent records."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cellwatch_models.detector.compiling import compiled, entry_point
from cellwatch_models.detector.roles import Doubles, Floats, Integers
from cellwatch_models.detector.tails import Tail, as_if_complete, surprise_of
from cellwatch_models.detector.tracking.directions import N_TESTS, OTHER_HOUR, QUALITY, TRAFFIC, WORST_KPI
from cellwatch_models.detector.tracking.memory import EVIDENCE, LAST_SURPRISE
from cellwatch_models.detector.tracking.residuals import clip
from cellwatch_models.detector.tuning import Tuning
from cellwatch_models.source_digest import source_digest

_USUAL_SURPRISE = 1.2
_FAR = 6.0
_NOTABLE = 4.0
_MOST_CARRIED = 10.0
_DEGREES_OF_FREEDOM = 8.0


class Judged(NamedTuple):
    """For each row."""

    cells: Integers
    hours: Integers
    gaps: Floats
    residuals: Floats
    columns: Integers
    """Those that the mixture models."""
    log_likelihood: Doubles
    """It is replaced by that of an equally rare record with every KPI, which the hourly thresholds apply to."""
    tests: Floats


class Scales(NamedTuple):
    """By test. In `weights` and in the evidence, the log-likelihood and the traffic test share a place."""

    spreads: Doubles
    """(24, N_TESTS)"""
    weights: Doubles


def accumulate(state: Floats, judged: Judged, tail: Tail, scales: Scales, hours: float, tuning: Tuning) -> Floats:
    """(N_TESTS, n): the evidence of each kind. The score is the largest."""
    evidence = np.empty((N_TESTS, len(judged.cells)), np.float32)
    _accumulate_rows(state, judged, tail, scales, hours, tuning, evidence)
    return evidence


@compiled
def _one_sided(z: float) -> float:
    """About minus the log of the chance of exceeding z, with tails as heavy as real KPIs have.

    Those tails end somewhere. Far out it rises steadily again, so that one grave period alerts in any network.
    """
    if not z > 0:
        return math.log(2)
    student = (_DEGREES_OF_FREEDOM + 1) / 2 * math.log(1 + z * z / _DEGREES_OF_FREEDOM)
    return math.log(2) + student + (2 * (math.sqrt(z * _FAR) - _FAR) if z > _FAR else 0.0)


def _compile(digest: int) -> Callable[..., None]:
    @entry_point
    def accumulate_rows(
        state: Floats, judged: Judged, tail: Tail, scales: Scales, hours: float, tuning: Tuning, out: Floats
    ) -> None:
        assert digest
        usual_fade = math.exp(-hours / tuning.evidence_hours)
        weights = (0.0, tuning.worst_kpi_test, tuning.quality_test, tuning.other_hour_test)
        for i in range(len(judged.cells)):
            memory, hour, count = state[judged.cells[i]], judged.hours[i], 0
            for j in judged.columns:
                count += judged.residuals[i, j] == judged.residuals[i, j]
            for test in (WORST_KPI, QUALITY, OTHER_HOUR):
                out[test, i] = weights[test] * _one_sided(judged.tests[i, test] / scales.spreads[hour, test])
            out[TRAFFIC, i] = 0.0
            if count:
                statistic = as_if_complete(tail, -judged.log_likelihood[i], count)
                judged.log_likelihood[i], out[TRAFFIC, i] = -statistic, surprise_of(tail, statistic, hour)
            if judged.tests[i, TRAFFIC]:
                traffic = _one_sided(abs(judged.tests[i, TRAFFIC]) / scales.spreads[hour, TRAFFIC])
                weight = tuning.traffic_test * (tuning.loss_weight if judged.tests[i, TRAFFIC] < 0 else 1.0)
                out[TRAFFIC, i] = max(out[TRAFFIC, i] + weight * (traffic - _USUAL_SURPRISE), 0.0)

            fade = usual_fade if judged.gaps[i] < 1.01 * hours else math.exp(-judged.gaps[i] / tuning.evidence_hours)
            largest = max(out[0, i], out[1, i], out[2, i], out[3, i])
            if memory[LAST_SURPRISE] > _NOTABLE:
                # When the surprise collapses the fault is over, and says nothing more of this record.
                fade *= clip((largest / memory[LAST_SURPRISE] - 0.37) / 0.3, 0.0, 1.0)
            memory[LAST_SURPRISE] = largest
            for test in range(N_TESTS):
                surprise = out[test, i]
                # The past counts only as far as the present bears it out, and the present counts in full.
                past = min(fade * memory[EVIDENCE + test], surprise * surprise)
                out[test, i] = scales.weights[test] * (past + surprise)
                memory[EVIDENCE + test] = max(
                    past + hours * (min(surprise, _MOST_CARRIED) - tuning.evidence_reference), 0.0
                )

    return accumulate_rows


_accumulate_rows = _compile(source_digest())
