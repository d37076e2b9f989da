"""The state machine of one problem: it opens, escalates, quietens, resolves, and may flare up again."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from cellwatch.incidents.findings import Finding, Period
from cellwatch.incidents.incident import Kind, Resolution
from cellwatch_models.detector.episodes import QUIET_PERIODS

REOPEN_PERIODS = 4
"""A problem that returns within this many periods of being resolved is the same incident."""
FLAPPING_QUIET_PERIODS = 8
"""The quiet that such a problem then needs to be resolved."""
_GRAVITY = {Kind.ANOMALY: 0, Kind.SILENT: 1, Kind.SLEEPING: 2, Kind.OUTAGE: 3}


class Scope(StrEnum):
    CELL = "cell"
    SITE = "site"
    REGION = "region"
    NETWORK = "network"
    FEED = "feed"


class Key(NamedTuple):
    """At any time there is at most one case under a key."""

    scope: Scope
    subject: str


class Cost(NamedTuple):
    cell_hours: float = 0.0
    traffic: float = 0.0

    def plus(self, other: "Cost", times: int = 1) -> "Cost":
        return Cost(self.cell_hours + times * other.cell_hours, self.traffic + times * other.traffic)


NO_COST = Cost()


@dataclass(frozen=True, slots=True)
class Case:
    key: Key
    kind: Kind
    started: Period
    last_bad: Period
    worsened: int
    """When it began, or last became a graver kind."""
    critical: bool = False
    down: bool = False
    """Service or reports are gone, and not merely unusual."""
    ended: Period | None = None
    """The first period of the present quiet run."""
    quiet: int = 0
    flapping: bool = False
    resolution: Resolution | None = None
    parent: Key | None = None
    """The wider case that speaks for this one."""

    worst: Finding | None = None
    cost: Cost = NO_COST
    users_lost_now: float = 0.0
    users_lost: float = 0.0
    taken_over: float = 0.0
    """The extra cell-hours that the site's other cells carried meanwhile."""

    cells: frozenset[str] = frozenset()
    """For a wider case: every cell that has been part of it, how many still are, and out of how many."""
    affected: int = 0
    out_of: int = 0

    @property
    def is_open(self) -> bool:
        return self.resolution is None

    @property
    def is_covered(self) -> bool:
        """A sleeping cell whose siblings carry at least half of what it lost."""
        return self.kind is Kind.SLEEPING and self.taken_over >= self.cost.cell_hours / 2 > 0

    @property
    def is_final(self) -> bool:
        """Nothing can reopen it any more."""
        if self.resolution is Resolution.RECOVERED:
            return self.quiet >= self._quiet_needed + REOPEN_PERIODS
        return not self.is_open

    @property
    def _quiet_needed(self) -> int:
        if self.flapping:
            return FLAPPING_QUIET_PERIODS
        return 1 if self.kind in (Kind.SILENT, Kind.FEED) else QUIET_PERIODS


def opened(key: Key, kind: Kind, period: Period) -> Case:
    return Case(key, kind, started=period, last_bad=period, worsened=period.timestamp)


def persisting(case: Case, period: Period) -> Case:
    """The problem is there in this period."""
    return replace(
        case, last_bad=period, ended=None, quiet=0, flapping=case.flapping or not case.is_open, resolution=None
    )


def found(case: Case, finding: Finding, period: Period, hours: float, *, matters: bool, taken_over: float) -> Case:
    """A cell's case after a bad period. Kind and severity only ever rise."""
    graver = _GRAVITY[finding.kind] > _GRAVITY[case.kind]
    is_worst = case.worst is None or graver or (finding.kind is case.kind and finding.score > case.worst.score)
    case = replace(
        persisting(case, period),
        kind=finding.kind if graver else case.kind,
        worsened=period.timestamp if graver else case.worsened,
        down=case.down or finding.kind is not Kind.ANOMALY,
        worst=finding if is_worst else case.worst,
        cost=case.cost.plus(Cost((finding.size or 0.0) * finding.harm * hours, finding.traffic_lost)),
        users_lost_now=finding.users_lost,
        users_lost=max(case.users_lost, finding.users_lost),
        taken_over=case.taken_over + taken_over * hours,
    )
    return replace(case, critical=True) if finding.grave and matters and not case.is_covered else case


def lingering(case: Case) -> Case:
    """Neither bad nor back to normal: the quiet run starts again."""
    return replace(case, ended=None, quiet=0, users_lost_now=0.0)


def quietened(case: Case, period: Period) -> Case:
    """A normal period."""
    case = replace(case, ended=case.ended or period, quiet=case.quiet + 1, users_lost_now=0.0)
    return closed(case, Resolution.RECOVERED, period) if case.quiet >= case._quiet_needed else case


def closed(case: Case, resolution: Resolution, period: Period) -> Case:
    return replace(case, ended=case.ended or period, resolution=resolution) if case.is_open else case
