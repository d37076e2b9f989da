"""What a backtest found."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Recall:
    """What one threshold finds. Faults on spans that pass it untouched are left out."""

    by_kind: dict[str, float]
    mean: float | None
    """Over the kinds. None if there was no fault to find."""
    delay_minutes: float | None
    """The median, from the start of a found fault to the start of its first period above the threshold."""
    right_kpi_first: float | None
    """Of found faults, the share for which that period names first a KPI that the fault changed."""
    alarm_share: float
    """Of untouched cell-days, those with a score above the threshold."""


@dataclass(frozen=True, slots=True)
class Outcome:
    detector: str
    matched: Recall
    """At the threshold that gives every detector the same share of false alarms."""
    shipped: Recall | None
    """At its own warning threshold. The peers have none."""


@dataclass(frozen=True, slots=True)
class IncidentRates:
    """A day, on untouched records, outside any labelled fault."""

    total: float
    critical: float
    service_lost: float
    """Those where a cell's service or reports were gone: seldom false alarms."""
    budget: float


@dataclass(frozen=True, slots=True)
class Backtest:
    cells: int
    period: int
    train_days: float
    test_days: float
    seeds: int
    """How many times faults were planted. 0 with the user's own labels."""
    faults: dict[str, int]
    """By kind."""
    false_alarm_share: float
    outcomes: tuple[Outcome, ...]
    """First the detector that `cellwatch train` would fit."""
    incidents: IncidentRates
