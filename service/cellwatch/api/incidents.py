"""Incidents, cells, maintenance windows and the audit trail."""

import io
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from cellwatch.incidents.incident import Incident, Verdict
from cellwatch.maintenance import Window, WindowRequest
from cellwatch.operations import actions, cells, incidents
from cellwatch.operations.deployment import Deployment
from cellwatch.records.export import write_csv
from cellwatch.store.incidents import all_incidents, all_windows


class Judgement(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"verdict": "real", "cause": "power"}]})

    verdict: Verdict | None = None
    cause: str | None = Field(None, max_length=500, description="Free text. An empty one clears it")


class WindowList(BaseModel):
    items: list[Window]


class PoorCellList(BaseModel):
    items: list[cells.PoorCell]


def _actor(request: Request) -> str:
    return str(request.state.actor)


Actor = Annotated[str, Depends(_actor)]
Limit = Annotated[int, Query(ge=1, le=1000)]


def incident_router(deployment: Deployment) -> APIRouter:
    routes = APIRouter(prefix="/v1/incidents", tags=["incidents"])

    @routes.get("")
    def list_incidents(wanted: Annotated[incidents.IncidentFilter, Query()]) -> incidents.IncidentPage:
        """Follow `next` until it is null: a page may be short before then."""
        return incidents.list_incidents(deployment.store, wanted)

    @routes.get("/export", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def export_incidents() -> Response:
        """Every incident with its KPI deviations, verdict and cause, as a table that a classifier can train on."""
        buffer = io.BytesIO()
        write_csv(incidents.incident_table(all_incidents(deployment.store.control)), buffer)
        return Response(buffer.getvalue(), media_type="text/csv")

    @routes.get("/{incident_id}")
    def get_incident(incident_id: str) -> Incident:
        return incidents.get_incident(deployment.store, incident_id)

    @routes.post("/{incident_id}/acknowledge")
    def acknowledge(incident_id: str, actor: Actor) -> Incident:
        """It pages again only if it escalates or reopens."""
        return actions.acknowledge(deployment, incident_id, actor)

    @routes.post("/{incident_id}/verdict")
    def give_verdict(incident_id: str, judgement: Judgement, actor: Actor) -> Incident:
        """Faults confirmed as real are left out of training."""
        return actions.judge(deployment, incident_id, judgement.verdict, judgement.cause, actor)

    @routes.post("/{incident_id}/accept-normal")
    def accept_new_normal(incident_id: str, actor: Actor) -> Incident:
        """Make what its cells do now their baseline, and close it as rebaselined."""
        return actions.accept_normal(deployment, incident_id, actor)

    return routes


def cell_router(deployment: Deployment) -> APIRouter:
    routes = APIRouter(prefix="/v1", tags=["cells"])

    @routes.get("/worst-cells")
    def worst_cells(limit: Limit = 50) -> PoorCellList:
        """Cells that stayed bad until that became their normal, and cells that have always been far behind."""
        return PoorCellList(items=cells.worst_cells(deployment, limit))

    @routes.get("/cells/{cell_id:path}")
    def get_cell(cell_id: str, since: datetime | None = None, until: datetime | None = None) -> cells.CellSeries:
        """Values, expected ranges and scores over time: by default the three days up to the data clock."""
        return cells.cell_series(deployment, cell_id, since, until)

    return routes


def maintenance_router(deployment: Deployment) -> APIRouter:
    routes = APIRouter(prefix="/v1", tags=["maintenance"])

    @routes.get("/maintenance")
    def list_windows() -> WindowList:
        return WindowList(items=all_windows(deployment.store.control))

    @routes.post("/maintenance", status_code=201)
    def add_window(window: WindowRequest, actor: Actor) -> Window:
        """It silences pages and is left out of training. It may lie in the past."""
        return actions.add_window(deployment, window, actor)

    @routes.post("/maintenance/{window_id}/end")
    def end_window(window_id: str, actor: Actor) -> Window:
        """Stop it at the data clock. What it has covered so far stays covered."""
        return actions.end_window(deployment, window_id, actor)

    @routes.delete("/maintenance/{window_id}")
    def delete_window(window_id: str, actor: Actor) -> Window:
        """As if it had never been."""
        return actions.delete_window(deployment, window_id, actor)

    @routes.get("/audit")
    def audit_trail(cursor: str | None = None, limit: Limit = 100) -> actions.AuditPage:
        """Operators' actions, newest first."""
        return actions.audit_trail(deployment, cursor, limit)

    return routes
