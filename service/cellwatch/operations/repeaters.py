"""Cells that keep having incidents."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from cellwatch.incidents.incident import Incident, Verdict
from cellwatch.operations.deployment import Deployment
from cellwatch.operations.incidents import IncidentFilter, list_incidents
from cellwatch.operations.times import data_now

DAYS = 30
MOST_INCIDENTS = 3_000
_LEAST = 2


@dataclass(frozen=True)
class Repeater:
    cell_id: str
    incidents: list[Incident]
    """Newest first."""

    @property
    def cell_hours(self) -> float:
        return sum(incident.impact.cell_hours for incident in self.incidents)


def repeaters(deployment: Deployment, limit: int) -> list[Repeater]:
    """By their own incidents of the last month, leaving out the planned ones and those judged to be no fault."""
    wanted = IncidentFilter(since=data_now(deployment) - timedelta(days=DAYS), limit=MOST_INCIDENTS)
    by_cell = defaultdict(list)
    for incident in list_incidents(deployment.store, wanted).items:
        if len(incident.cells) == 1 and not incident.planned and incident.verdict in (None, Verdict.REAL):
            by_cell[incident.cells[0]].append(incident)
    found = [Repeater(cell, incidents) for cell, incidents in by_cell.items() if len(incidents) >= _LEAST]
    return sorted(found, key=lambda each: (-len(each.incidents), -each.cell_hours))[:limit]
