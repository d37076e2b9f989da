"""Maintenance windows: the list, and adding and ending one."""

import re
from datetime import datetime, timedelta

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from cellwatch.console.pages import Form, Pages, problem, see
from cellwatch.errors import InputError
from cellwatch.maintenance import Window, WindowRequest
from cellwatch.operations import actions
from cellwatch.operations.times import data_now, to_local
from cellwatch.store.incidents import all_windows

_PAGE = "/maintenance"
_STANDINGS = ("In force", "Coming", "Over")
_MOST_SHOWN = 200
_PLACES = ("cells", "sites", "regions")


def add_routes(routes: APIRouter, pages: Pages) -> None:
    deployment = pages.deployment

    def page(request: Request, form: dict[str, str], error: str | None = None) -> Response:
        now = to_local(data_now(deployment), pages.zone.tz)
        windows = [(_standing(window, now), window) for window in all_windows(deployment.store.control)]
        windows.sort(key=lambda pair: _STANDINGS.index(pair[0]))
        times = {"start": f"{now:%Y-%m-%dT%H:%M}", "end": f"{now + timedelta(hours=2):%Y-%m-%dT%H:%M}"}
        context = {"windows": windows[:_MOST_SHOWN], "count": len(windows), "form": times | form, "error": error}
        return pages.show(request, "maintenance.html", 400 if error else 200, **context)

    @routes.get(_PAGE)
    def windows(request: Request, cells: str = "") -> Response:
        return page(request, {"cells": cells})

    @routes.post(_PAGE)
    def add(request: Request, form: Form) -> Response:
        try:
            actions.add_window(deployment, _requested(form), request.state.actor)
        except (ValidationError, InputError) as error:
            return page(request, form, problem(error))
        return see(_PAGE)

    @routes.post(_PAGE + "/{window_id}/end")
    def end(request: Request, window_id: str) -> Response:
        actions.end_window(deployment, window_id, request.state.actor)
        return see(_PAGE)


def _requested(form: dict[str, str]) -> WindowRequest:
    # Ids may hold commas and spaces, so each has a line of its own.
    places = {name: list(filter(None, map(str.strip, re.split("[\r\n]", form.get(name, ""))))) for name in _PLACES}
    if any(places.values()) == ("everywhere" in form):
        raise InputError("Name some cells, sites or regions, or else tick “The whole network”, but not both.")
    given = {name: form[name] for name in ("kind", "start", "end", "repeat", "until", "reason") if form.get(name)}
    return WindowRequest.model_validate(given | places)


def _standing(window: Window, now: datetime) -> str:
    coming = next(window.spans(now, datetime.max), None)
    return "Over" if coming is None else "In force" if coming[0] <= now else "Coming"
