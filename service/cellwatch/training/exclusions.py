"""What training must not learn as normal."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from cellwatch.incidents.incident import Incident, Kind, Resolution, Verdict
from cellwatch.maintenance import Window
from cellwatch.store.incidents import all_incidents, all_windows
from cellwatch.store.interface import Store

ABSENCES = (Kind.SILENT, Kind.FEED)
"""These incidents are about records that did not come, whatever the detector."""
_LONGEST_PERIOD = timedelta(hours=1)
_LASTING = timedelta(hours=12)
_LATEST_INCIDENTS = 20_000


def excluded_spans(store: Store) -> list[Window]:
    """Maintenance windows, holidays, and the faults that operators confirmed or that lasted."""
    spans = {incident.id: (incident.cells, *_span(incident)) for incident in _faults(store)}
    return all_windows(store.control) + [
        Window.model_construct(id=key, cells=cells, start=start, end=end)
        for key, (cells, start, end) in spans.items()
        if cells and end > start
    ]


def _faults(store: Store) -> Iterator[Incident]:
    """A lasting fault would become the cell's level, and so end at the swap or raise an alarm once repaired.

    Brief ones stay in unless confirmed: many are the tail that thresholds are fitted to, and without it every model
    would be more nervous than the last.
    """
    yield from all_incidents(store.control, tag=f"verdict:{Verdict.REAL}")
    for tag in ("open", f"resolution:{Resolution.RECOVERED}"):
        for incident in islice(all_incidents(store.control, tag=tag), _LATEST_INCIDENTS):
            start, end = _span(incident)
            lasting = incident.state == "open" or end - start >= _LASTING
            if lasting and incident.verdict is None and incident.kind not in ABSENCES:
                yield incident


def _span(incident: Incident) -> tuple[datetime, datetime]:
    """In local time."""
    end = incident.resolved_at or (incident.last_seen_at or incident.started_at) + _LONGEST_PERIOD
    return incident.started_at.replace(tzinfo=None), end.replace(tzinfo=None)
