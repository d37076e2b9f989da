"""The first page: what is broken now, and whether the service itself is well."""

import shlex
import threading
import time

from fastapi import APIRouter, Request, Response

from cellwatch.console.pages import Pages
from cellwatch.errors import CellwatchError
from cellwatch.incidents.incident import Incident, Kind, Severity
from cellwatch.operations.deployment import NO_MODEL, Deployment
from cellwatch.operations.heat import Heat, recent_heat
from cellwatch.operations.incidents import IncidentFilter, list_incidents
from cellwatch.operations.status import status
from cellwatch.store.incidents import OPEN

_INCIDENTS, _CELLS = 20, 15
_MOST_BUSY = 0.02
"""The share of the time that may go on making heat maps, however many people watch and however large the network."""


def add_routes(routes: APIRouter, pages: Pages) -> None:
    deployment = pages.deployment
    heat = _SharedHeat(deployment)

    @routes.get("/")
    def overview(request: Request) -> Response:
        control = deployment.store.control
        opened = list_incidents(deployment.store, IncidentFilter(state="open", limit=_INCIDENTS)).items
        try:
            recent, trouble = heat.get(opened), None
        except CellwatchError as error:
            recent, trouble = None, str(error)
        return pages.show(
            request,
            "overview.html",
            status=status(deployment),
            incidents=opened,
            critical=sum(control.count(OPEN, f"{kind}:{Severity.CRITICAL}") for kind in Kind),
            stalled=any(control.count(OPEN, f"{Kind.FEED}:{severity}") for severity in Severity),
            heat=recent,
            trouble=trouble,
            no_model=NO_MODEL,
            base_url=deployment.settings.base_url,
            data=shlex.quote(str(deployment.settings.data.absolute())),
        )


class _SharedHeat:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._lock = deployment, threading.Lock()
        self._heat: Heat | None = None
        self._good_until = 0.0

    def get(self, opened: list[Incident]) -> Heat | None:
        with self._lock:
            if (began := time.monotonic()) >= self._good_until or self._heat is None:
                self._heat = recent_heat(self._deployment, opened, _CELLS)
                self._good_until = began + min((time.monotonic() - began) / _MOST_BUSY, 30)
            return self._heat
