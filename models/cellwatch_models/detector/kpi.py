"""What the detector knows about one KPI."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    COUNT = "count"
    VOLUME = "volume"
    GAUGE = "gauge"
    RATE = "rate"
    AVAILABILITY = "availability"
    DOWNTIME = "downtime"
    PLANNED_DOWNTIME = "planned_downtime"


class Direction(StrEnum):
    UP = "up"
    DOWN = "down"
    BOTH = "both"


class Topic(StrEnum):
    """What a KPI measures. The first four rise and fall with the cell's traffic."""

    USERS = "users"
    TRAFFIC = "traffic"
    LOAD = "load"
    ATTEMPTS = "attempts"
    FAILURES = "failures"
    THROUGHPUT = "throughput"
    RADIO = "radio"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Kpi:
    name: str
    kind: Kind
    bad: Direction
    least_change: float
    """The smallest change that matters, in the KPI's own units."""
    topic: Topic = Topic.OTHER
    full_scale: float | None = None
    """The value that means "all of it", where there is one: 1 or 100, or a period's length for a time."""
    denominator: str | None = None
    """For a rate, or a count of failures, the KPI that counts its attempts."""
