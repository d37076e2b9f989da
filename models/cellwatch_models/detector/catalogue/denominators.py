"""Which KPI counts the attempts behind a rate or a count of failures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellwatch_models.detector.catalogue.names import Meaning, Name
from cellwatch_models.detector.catalogue.values import Column


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that is known of one KPI."""

    label: str
    name: Name
    column: Column
    meaning: Meaning


def proven_denominator(rate: Evidence, others: Sequence[Evidence]) -> tuple[Evidence, float] | None:
    """The count that the rate is an exact share of, and the full scale at which it is."""
    if rate.column.seen[0] < 0 or rate.column.quantile(0.9) > 110:
        return None
    counts = [other for other in others if other is not rate and other.column.is_count]
    counts.sort(key=lambda count: -_likeness(rate, count))
    # What is whole as a percentage is also whole as a fraction, so 100 goes first.
    scales = (100.0, 1.0) if rate.column.quantile(0.9) <= 1.1 else (100.0,)
    return next(((n, full) for full in scales for n in counts if rate.column.is_share_of(n.column, full)), None)


def named_denominator(outcome: Evidence, others: Sequence[Evidence]) -> Evidence | None:
    """The attempts, or else the successes, of the procedure that the name speaks of."""
    counts = [
        other
        for other in others
        if other is not outcome
        and other.meaning in (Meaning.ATTEMPTS, Meaning.SUCCESSES)
        and other.column.typical > 0
        and (other.name.subject == outcome.name.subject or other.name.procedures & outcome.name.procedures)
        and (outcome.meaning is not Meaning.FAILURES or fits_within(outcome, other))
    ]
    return max(counts, key=lambda count: _likeness(outcome, count), default=None)


def stand_in(others: Sequence[Evidence]) -> Evidence | None:
    """The best measure of how busy the cell is, for a rate whose attempts are not reported."""
    for meaning in (Meaning.ATTEMPTS, Meaning.USERS, Meaning.TRAFFIC, Meaning.LOAD):
        busy = [other for other in others if other.meaning is meaning and np.mean(other.column.values > 0) >= 0.25]
        if busy:
            return max(busy, key=lambda other: (round(np.mean(other.column.values > 0), 1), other.column.typical))
    return None


def fits_within(part: Evidence, whole: Evidence) -> bool:
    """A procedure may begin in one period and end in the next, so a part can pass its whole by a little."""
    return bool(np.mean(part.column.values > 1.05 * whole.column.values + 2) <= 0.01)


def _likeness(outcome: Evidence, count: Evidence) -> float:
    def overlap(a: frozenset[str], b: frozenset[str]) -> float:
        return len(a & b) / max(len(a | b), 1)

    procedures = overlap(outcome.name.procedures, count.name.procedures)
    return 2 * procedures + overlap(outcome.name.subject, count.name.subject) + (count.meaning is Meaning.ATTEMPTS) / 4
