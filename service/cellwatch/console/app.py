"""The console's routes, with those for signing in and for the API's documentation."""

from fastapi import APIRouter, Request, Response

from cellwatch.access import sessions
from cellwatch.console import cells, incidents, maintenance, model, overview, static
from cellwatch.console.pages import Form, Pages, see
from cellwatch.operations.deployment import Deployment
from cellwatch.operations.directory import Directory


def console_router(deployment: Deployment) -> APIRouter:
    pages, directory = Pages(deployment), Directory(deployment)
    routes = pages.router()
    routes.add_api_route("/static/{name}", static.asset)
    overview.add_routes(routes, pages)
    incidents.add_routes(routes, pages, directory)
    cells.add_routes(routes, pages, directory)
    model.add_routes(routes, pages)
    maintenance.add_routes(routes, pages)

    @routes.get("/docs")
    def api_docs(request: Request) -> Response:
        return pages.show_plain(request, "docs.html")

    @routes.get(sessions.SIGN_IN)
    def sign_in_page(request: Request, next: str = "/") -> Response:
        if not sessions.needs_sign_in(deployment.settings):
            return see("/")
        return pages.show_plain(request, "signin.html", next=next, refused=False)

    @routes.post(sessions.SIGN_IN)
    def sign_in(request: Request, form: Form, next: str = "/") -> Response:
        session = sessions.sign_in(request, deployment.settings, form.get("token", "").strip(), next)
        return session or pages.show_plain(request, "signin.html", 403, next=next, refused=True)

    @routes.post(sessions.SIGN_OUT)
    def sign_out() -> Response:
        return sessions.sign_out()

    return routes
