"""What training must not learn from."""

from datetime import timedelta

from cellwatch.incidents.incident import Verdict
from cellwatch.maintenance import Window
from cellwatch.store.incidents import all_incidents, all_windows
from cellwatch.store.interface import Store

_LONGEST_PERIOD = timedelta(hours=1)


def excluded_spans(store: Store) -> list[Window]:
    """Maintenance windows and holidays, and the incidents that operators have confirmed as faults."""
    windows = all_windows(store.control)
    for incident in all_incidents(store.control, tag=f"verdict:{Verdict.REAL}"):
        end = incident.resolved_at or (incident.last_seen_at or incident.started_at) + _LONGEST_PERIOD
        start, end = incident.started_at.replace(tzinfo=None), end.replace(tzinfo=None)
        if incident.cells and end > start:
            windows.append(Window.model_construct(id=incident.id, start=start, end=end, cells=incident.cells))
    return windows
