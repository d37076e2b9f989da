"""Turning a template into a reply, and a failure into a page."""

from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError

from cellwatch.access.sessions import needs_sign_in
from cellwatch.config.access import Scope
from cellwatch.console.static import asset_link
from cellwatch.errors import CellwatchError, InputError, LimitError, NotFoundError
from cellwatch.operations.deployment import Deployment
from cellwatch.operations.times import network_zone
from cellwatch.reports.rendering import environment
from cellwatch.reports.zone import Zone

_FORM_BYTES = 1 << 20
_USUAL_PERIOD = 900
_FAILURES = ((NotFoundError, 404, "Not found"), (InputError, 400, "That did not work"))


def link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def cell_link(cell_id: str, kpi: str | None = None, **query: object) -> str:
    # A browser takes these two for steps between folders, however they are escaped.
    if cell_id in (".", ".."):
        return link("/cells/", id=cell_id, kpi=kpi, **query)
    return link(f"/cells/{quote(cell_id, safe='')}", kpi=kpi, **query)


def incident_link(incident_id: str, **query: object) -> str:
    return link(f"/incidents/{quote(incident_id, safe='')}", **query)


def see(url: str) -> Response:
    return RedirectResponse(url, status_code=303)


def problem(error: CellwatchError | ValidationError | RequestValidationError) -> str:
    if isinstance(error, CellwatchError):
        return str(error)
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ")
    return f"{first['loc'][-1]}: {message}." if first["loc"] else f"{message[:1].upper()}{message[1:]}."


async def _form(request: Request) -> dict[str, str]:
    declared = request.headers.get("content-length", "0")
    if "transfer-encoding" in request.headers or int(declared) > _FORM_BYTES:
        raise LimitError(f"Expected a form with a Content-Length of at most {_FORM_BYTES:,} bytes.")
    return dict(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))


Form = Annotated[dict[str, str], Depends(_form)]


class Pages:
    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self._templates = environment(
            "cellwatch.console",
            link=link,
            cell_link=cell_link,
            incident_link=incident_link,
            site_link=lambda site: link("/search", q=site),
            asset_link=asset_link,
            needs_sign_in=needs_sign_in(deployment.settings),
        )

    @property
    def zone(self) -> Zone:
        return Zone(network_zone(self.deployment))

    @property
    def period(self) -> int:
        _, info = self.deployment.active()
        return info.period if info else _USUAL_PERIOD

    def show(self, request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
        shared = {"zone": self.zone, "period": self.period, "now": datetime.now(UTC)}
        return self.show_plain(request, template, status, **shared | context)

    def show_plain(self, request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
        """A page that needs nothing from the store, which may be what has failed."""
        caller = {"actor": request.state.actor, "may_operate": Scope.OPERATE in request.state.scopes}
        return HTMLResponse(self._templates.get_template(template).render(caller | context), status)

    def router(self) -> APIRouter:
        """Its routes answer a failure with a page, where the API's answer with JSON."""
        show = self.show_plain

        class PageRoute(APIRoute):
            def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
                handle = super().get_route_handler()

                async def handle_or_explain(request: Request) -> Response:
                    try:
                        return await handle(request)
                    except (CellwatchError, ValidationError, RequestValidationError) as error:
                        cause = error if isinstance(error, CellwatchError) else InputError()
                        known = ((status, title) for kind, status, title in _FAILURES if isinstance(cause, kind))
                        status, title = next(known, (503, "Not available just now"))
                        return show(request, "failure.html", status, title=title, message=problem(error))

                return handle_or_explain

        return APIRouter(route_class=PageRoute, include_in_schema=False)
