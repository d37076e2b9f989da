"""How a stored incident takes in news, and whether it is worth telling anyone."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from cellwatch.incidents.case import OVERNIGHT
from cellwatch.incidents.incident import Incident, Kind, Moment, Severity
from cellwatch.incidents.roster import Place
from cellwatch.maintenance import Window

_KEPT = ("notified", "acknowledged_at", "acknowledged_by", "verdict", "cause", "timeline")
_TIMELINE = 100
_SAME_EVENT = timedelta(hours=1)


def with_moment(incident: Incident, at: datetime, what: str, by: str | None = None, **changes: object) -> Incident:
    timeline = [*incident.timeline, Moment(at=at, what=what, by=by)]
    return incident.model_copy(update={**changes, "timeline": timeline[:1] + timeline[1:][-_TIMELINE:]})


def updated(stored: Incident | None, fresh: Incident, now: datetime) -> Incident:
    """`fresh`, with what operators and receivers have added to `stored`."""
    if stored is None:
        fresh = with_moment(fresh, now, f"Opened as {fresh.severity} {fresh.kind}")
    else:
        fresh = fresh.model_copy(update={name: getattr(stored, name) for name in _KEPT})
        unseen = {"acknowledged_at": None, "acknowledged_by": None}
        if (stored.state, fresh.state) == ("resolved", "open"):
            fresh = with_moment(fresh, now, "Reopened", **unseen)
        if (stored.severity, fresh.severity) == (Severity.WARNING, Severity.CRITICAL):
            fresh = with_moment(fresh, now, "Escalated to critical", **unseen)
        if stored.kind is not fresh.kind:
            fresh = with_moment(fresh, now, f"Changed from {stored.kind} to {fresh.kind}")
    if fresh.resolution and (stored is None or stored.resolution is not fresh.resolution):
        fresh = with_moment(fresh, now, f"Closed as {fresh.resolution}")
    return fresh


def planned(incident: Incident, windows: Sequence[Window], length: int, place: Callable[[str], Place]) -> str | None:
    """Why the incident's latest bad period was to be expected, if windows cover every one of its cells."""
    active = [window for window in windows if _is_active(window, incident, timedelta(seconds=length))]
    if everywhere := next((window for window in active if window.is_everywhere), None):
        return everywhere.label
    uncovered = set(incident.cells)
    for window in active:
        sites, regions = set(window.sites), set(window.regions)
        uncovered.difference_update(window.cells)
        uncovered = {cell for cell in uncovered if (at := place(cell)).site not in sites and at.region not in regions}
        if not uncovered:
            return window.label
    return None


def _is_active(window: Window, incident: Incident, length: timedelta) -> bool:
    seen = _local(incident.last_seen_at or incident.started_at)
    if window.kind != "holiday":
        return window.is_active(seen, length)
    if incident.service_lost:
        return False
    # Traffic does not return to normal at the stroke of midnight.
    is_tail = incident.kind in (Kind.SITE, Kind.AREA) and window.is_active(_local(incident.started_at), length)
    tail = timedelta(seconds=OVERNIGHT * is_tail)
    return window.is_active(seen - tail, tail + length)


def is_spoken_for(incident: Incident, paged: Iterable[Incident]) -> bool:
    """Whether another group's incident has already paged for the same event, such as one site's LTE and 5G cells."""
    return any(_speaks_for(other, incident) for other in paged)


def _speaks_for(other: Incident, incident: Incident) -> bool:
    if other.group == incident.group or (other.severity, incident.severity) == (Severity.WARNING, Severity.CRITICAL):
        return False
    started, seen = (_local(time) for time in (incident.started_at, incident.last_seen_at or incident.started_at))
    if abs(_local(other.started_at) - started) > _SAME_EVENT or (
        other.resolved_at and seen >= _local(other.resolved_at)
    ):
        return False
    if other.kind is Kind.SITE:
        return other.site == incident.site
    return other.kind is incident.kind and other.region == incident.region


def _local(time: datetime) -> datetime:
    return time.replace(tzinfo=None)
