"""The guard in front of the real service, over a real socket."""

import re
import subprocess

import httpx
import pytest
import uvicorn
from fastapi.routing import iter_route_contexts

from cellwatch.client.service import ServiceClient
from cellwatch.config.settings import Settings
from cellwatch.errors import InputError, UnavailableError
from cellwatch.serve.service import running
from tests.support.servers import free_port, program

SCOPES = ["ingest", "read", "operate"]
TOKENS = [{"name": f"may {scope}", "token": f"{scope}-secret", "scopes": [scope]} for scope in SCOPES]
ANYONE = {None, *SCOPES}
# Any other GET needs read, and any other method operate. A route joins this table only on purpose.
EXCEPTIONS = {
    ("GET", "/healthz"): ANYONE,
    ("GET", "/readyz"): ANYONE,
    ("GET", "/signin"): ANYONE,
    ("POST", "/signin"): ANYONE,
    ("GET", "/static/x"): ANYONE,
    ("POST", "/signout"): {"read"},
    ("POST", "/v1/records"): {"ingest"},
    ("GET", "/v1/conventions"): {"ingest", "read"},
    ("POST", "/v1/score"): {"read"},
    ("POST", "/v1/classifiers/x/predict"): {"read"},
}


def every_route(app):
    while not hasattr(app, "routes"):
        app = app.app
    for route in iter_route_contexts(app.routes):
        path = re.sub(r"\{[^}]*\}", "x", route.path)
        yield from ((method, path) for method in route.methods) if route.methods else [("GET", f"{path}/x")]


@pytest.fixture
def served_apps(monkeypatch):
    """What `serve` really hands to its HTTP server, whatever is mounted on the way."""
    apps, config = [], uvicorn.Config
    monkeypatch.setattr(uvicorn, "Config", lambda app, **options: apps.append(app) or config(app, **options))
    return apps


@pytest.mark.parametrize("role", ["api", "notifier"])
def test_no_route_is_open_by_accident(tmp_path, served_apps, role):
    port = free_port()
    settings = Settings(data=tmp_path, port=port, role=[role], access={"tokens": TOKENS})
    with running(settings), httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        routes = set(every_route(*served_apps))
        assert ("GET", "/metrics") in routes
        assert (("POST", "/v1/records") in routes) == (role == "api")
        for method, path in sorted(routes):
            verb = "GET" if method == "HEAD" else method
            expected = EXCEPTIONS.get((verb, path), {"read" if verb == "GET" else "operate"})
            admitted = set()
            for scope in [None, *SCOPES]:
                headers = {"Authorization": f"Bearer {scope}-secret"} if scope else {}
                if "www-authenticate" not in client.request(method, path, headers=headers).headers:
                    admitted.add(scope)
            assert admitted == expected, f"{method} {path}"


def test_the_service_does_not_start_on_another_address_without_a_token(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    with pytest.raises(InputError, match="CELLWATCH_TOKEN"), running(Settings(data=tmp_path, host="0.0.0.0")):
        pass


def test_a_client_reaches_the_service_over_tls_only_if_it_trusts_the_certificate(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test"]
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *request, *files], check=True, capture_output=True)
    tls = {"tls_certificate": certificate, "tls_key": key}
    common = {"data": tmp_path / "data", "port": free_port(), "role": ["api"], "token": "secret"}

    with running(Settings(**common, access=tls)):
        with ServiceClient(Settings(**common, access=tls | {"tls_ca": certificate})) as client:
            assert client.address.startswith("https://")
            assert client.get("/v1/status")["records_accepted"] == 0
        distrusting = ServiceClient(Settings(**common, access=tls), patience=0)
        with distrusting, pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            distrusting.get("/v1/status")
