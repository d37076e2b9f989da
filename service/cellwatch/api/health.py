"""Probes and metrics, which every process serves whatever its roles."""

from collections.abc import Callable

from fastapi import APIRouter, Response
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from cellwatch import metrics
from cellwatch.errors import UnavailableError
from cellwatch.operations.collector import DeploymentCollector
from cellwatch.operations.deployment import Deployment


def router(deployment: Deployment, failing_roles: Callable[[], list[str]], *, whole_deployment: bool) -> APIRouter:
    routes = APIRouter(tags=["service"])
    shared = CollectorRegistry()
    if whole_deployment:
        shared.register(DeploymentCollector(deployment))

    @routes.get("/healthz")
    async def alive() -> dict[str, str]:
        """The process answers."""
        return {"status": "ok"}

    @routes.get("/readyz")
    def ready() -> dict[str, str]:
        """The store answers. An API process is ready with no model and no worker, since it keeps what it is sent."""
        deployment.store.control.offset("probe")
        if not whole_deployment and (failing := failing_roles()):
            raise UnavailableError(f"Failing, and being retried: {', '.join(failing)}. See the log.")
        return {"status": "ok"}

    @routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def prometheus_metrics() -> Response:
        return Response(
            generate_latest(metrics.REGISTRY) + generate_latest(shared), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    return routes
