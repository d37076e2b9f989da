"""Choosing among raw counters, of which an export may hold thousands."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cellwatch_models.detector.catalogue.denominators import Evidence, fits_within, named_denominator
from cellwatch_models.detector.catalogue.inference import gather_evidence
from cellwatch_models.detector.catalogue.names import Meaning

_USUALLY_CONSTANT = (Meaning.AVAILABILITY, Meaning.DOWNTIME, Meaning.PLANNED_DOWNTIME, Meaning.SUCCESS_RATE)
_RATES = (Meaning.SUCCESS_RATE, Meaning.FAILURE_RATE)


def success_counters(names: Sequence[str], values: ArrayLike) -> list[tuple[str, str]]:
    """The (successes, attempts) of each procedure that is counted both ways and has no success rate of its own."""
    kpis = gather_evidence(names, values)
    attempts = {kpi.name.subject: kpi for kpi in kpis if kpi.meaning is Meaning.ATTEMPTS}
    rates = [named_denominator(kpi, list(attempts.values())) for kpi in kpis if kpi.meaning is Meaning.SUCCESS_RATE]
    rated = {denominator.label for denominator in rates if denominator}
    return [
        (kpi.label, whole.label)
        for kpi in kpis
        if kpi.meaning is Meaning.SUCCESSES
        and (whole := attempts.get(kpi.name.subject))
        and whole.label not in rated
        and kpi.column.typical > 0
        and fits_within(kpi, whole)
    ]


def most_useful(names: Sequence[str], values: ArrayLike, limit: int, required: Collection[str] = ()) -> list[str]:
    """Up to `limit` names that cover as many sides of a cell's health as they can, and the `required` in any case.

    Recognised KPIs come first, taking turns by meaning so that a hundred volumes do not crowd out one availability.
    Within a meaning the best filled and most plainly named wins. A rate brings its attempts along.
    """
    kpis = gather_evidence(names, values)
    turns: Counter[Meaning] = Counter()
    ranks = {}
    for kpi in sorted(kpis, key=_poorness):
        turns[kpi.meaning] += 1
        lifeless = np.ptp(kpi.column.seen) == 0 and (kpi.meaning not in _USUALLY_CONSTANT or turns[kpi.meaning] > 2)
        minor = kpi.meaning in (Meaning.UNKNOWN, Meaning.DETAIL, Meaning.SUCCESSES)
        ranks[kpi.label] = (kpi.label not in required, bool(lifeless), minor, turns[kpi.meaning])

    chosen = dict.fromkeys(name for name in names if name in required)
    for kpi in sorted(kpis, key=lambda kpi: ranks[kpi.label]):
        if len(chosen) >= limit:
            break
        chosen[kpi.label] = None
        if kpi.meaning in _RATES and len(chosen) < limit and (attempts := named_denominator(kpi, kpis)):
            chosen[attempts.label] = None
    return list(chosen)


def _poorness(kpi: Evidence) -> tuple[float, int, str]:
    """Coarse, so that the choice stays the same from one week's history to the next."""
    telling = np.isfinite(kpi.column.values) & (kpi.column.values != 0)
    return -round(4 * float(telling.mean())), len(kpi.name.words.split()), kpi.label
