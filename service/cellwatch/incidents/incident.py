"""An incident, as the API, the console and receivers show it."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Kind(StrEnum):
    ANOMALY = "anomaly"
    OUTAGE = "outage"
    SLEEPING = "sleeping"
    SILENT = "silent"
    SITE = "site"
    AREA = "area"
    FEED = "feed"


class Severity(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


class Resolution(StrEnum):
    RECOVERED = "recovered"
    REBASELINED = "rebaselined"
    RETIRED = "retired"
    MERGED = "merged"
    WITHDRAWN = "withdrawn"


class Verdict(StrEnum):
    REAL = "real"
    FALSE = "false"
    EXPECTED = "expected"


class Deviation(BaseModel):
    """One KPI that drives an incident, in its own units, at the incident's worst period."""

    model_config = ConfigDict(frozen=True)

    name: str
    observed: float | None
    expected: float | None
    usual_range: tuple[float, float] | None


class Impact(BaseModel):
    """What the incident has cost so far, against the cells' profiles."""

    model_config = ConfigDict(frozen=True)

    users_lost: float = Field(0.0, description="Users missing in the worst period")
    traffic_lost: float = Field(0.0, description="Traffic missing over the whole incident, in units of `traffic_kpi`")
    traffic_kpi: str | None = None
    cell_hours: float = Field(0.0, description="Service lost, in hours of an average cell. Incidents rank by this")


class Moment(BaseModel):
    """A line of an incident's timeline."""

    model_config = ConfigDict(frozen=True)

    at: datetime = Field(description="Wall-clock time")
    what: str
    by: str | None = None


class Incident(BaseModel):
    """Times other than `acknowledged_at` and the timeline's are data times, with an offset if the data has one."""

    model_config = ConfigDict(frozen=True)

    id: str
    kind: Kind
    severity: Severity
    state: Literal["open", "resolved"]
    cells: list[str]
    started_at: datetime
    resolved_at: datetime | None = None
    summary: str
    kpis: list[Deviation] = []
    subject: str = Field(description="The cell, site, region or group that the incident is about")
    group: str | None = None
    site: str | None = None
    region: str | None = None
    score: float = 0.0
    impact: Impact = Impact()
    resolution: Resolution | None = None
    merged_into: str | None = None
    planned: str | None = Field(None, description="Why this incident pages nobody: a maintenance window or holiday")
    notified: Severity | None = Field(None, description="The severity that receivers were last told")
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    verdict: Verdict | None = None
    cause: str | None = None
    timeline: list[Moment] = []


class Notification(BaseModel):
    """An entry of the outbox. One incident's entries run: opened, then escalated or acknowledged, then resolved."""

    event: Literal["opened", "escalated", "acknowledged", "resolved"]
    incident: Incident
    at: datetime = Field(description="When it entered the outbox, by the wall clock")
