import asyncio
import time
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse

from cellwatch.access.guard import Guard, check_binding
from cellwatch.access.sessions import COOKIE, needs_sign_in, sign_in, sign_out
from cellwatch.config.settings import Settings
from cellwatch.errors import InputError

SCOPES = ["ingest", "read", "operate"]
TOKENS = [{"name": f"may {scope}", "token": f"{scope}-secret", "scopes": [scope]} for scope in SCOPES]
GUARDED = Settings(token="admin-secret", access={"tokens": TOKENS})
TOKENLESS = Settings()


def call(settings, method, path, headers=None):
    """One request, in this process, to a new guard in front of an app that answers everything."""

    async def app(connection, receive, send):
        request = Request(connection)
        response = JSONResponse({"actor": request.state.actor}, headers=dict(request.query_params))
        await response(connection, receive, send)

    async def request():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(Guard(app, settings))) as client:
            return await client.request(method, f"http://127.0.0.1:8000{path}", headers=headers)

    return asyncio.run(request())


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def signed_in(token, next_page="/", scheme="http", settings=GUARDED):
    return sign_in(Request({"type": "http", "scheme": scheme}), settings, token, next_page)


def cookie_of(response):
    return {"Cookie": response.headers["set-cookie"].partition(";")[0]}


@pytest.mark.parametrize(
    ("method", "path", "needed"),
    [
        ("POST", "/v1/records", "ingest"),
        ("GET", "/v1/records", "read"),
        ("HEAD", "/metrics", "read"),
        ("GET", "/openapi.json", "read"),
        ("GET", "/healthz/more", "read"),
        ("GET", "/static", "read"),
        ("GET", "/static/%2e%2e/metrics", "read"),
        ("POST", "/v1/score", "read"),
        ("POST", "/v1/classifiers/faults/predict", "read"),
        ("POST", "/signout", "read"),
        ("POST", "/v1/classifiers/predict", "operate"),
        ("DELETE", "/v1/classifiers/faults/predict", "operate"),
        ("PUT", "/v1/records", "operate"),
        ("POST", "/healthz", "operate"),
        ("POST", "/static/a.js", "operate"),
        ("PATCH", "/not/yet/written", "operate"),
    ],
)
def test_each_request_needs_its_scope(method, path, needed):
    anonymous = call(GUARDED, method, path)
    assert (anonymous.status_code, anonymous.headers["www-authenticate"]) == (401, "Bearer")
    statuses = {scope: call(GUARDED, method, path, bearer(f"{scope}-secret")).status_code for scope in SCOPES}
    assert statuses == {scope: 200 if scope == needed else 403 for scope in SCOPES}
    assert call(GUARDED, method, path, bearer("admin-secret")).status_code == 200
    assert call(TOKENLESS, method, path).status_code == 200


@pytest.mark.parametrize("line", ["GET /healthz", "HEAD /readyz", "GET /signin", "POST /signin", "GET /static/a.js"])
def test_a_few_routes_are_open(line):
    assert call(GUARDED, *line.split()).status_code == 200


def test_a_sender_may_ask_how_to_read_its_files():
    statuses = [call(GUARDED, "GET", "/v1/conventions", bearer(f"{scope}-secret")).status_code for scope in SCOPES]
    assert statuses == [200, 200, 403]
    assert call(GUARDED, "PUT", "/v1/conventions", bearer("ingest-secret")).status_code == 403


def test_the_app_learns_who_called():
    assert call(GUARDED, "GET", "/", {"Authorization": "bearer read-secret"}).json() == {"actor": "may read"}
    assert call(GUARDED, "GET", "/", bearer("admin-secret")).json() == {"actor": "admin"}
    assert call(GUARDED, "GET", "/signin").json() == {"actor": None}
    assert call(TOKENLESS, "GET", "/").json() == {"actor": "local"}


@given(
    st.sampled_from([b"", b"Bearer ", b"Bearer read-secre", b"Basic ", COOKIE.encode() + b"="]), st.binary(max_size=9)
)
def test_malformed_credentials_are_refused_and_never_an_error(start, rest):
    if rest.strip() != b"t":
        for header in (b"authorization", b"cookie"):
            assert call(GUARDED, "GET", "/", {header: start + rest}).status_code == 401


def test_a_browser_is_sent_to_sign_in_and_then_back():
    refused = call(GUARDED, "GET", "/cells/a%20b?kpi=x%26y&days=2", {"Accept": "text/html"})
    target = urlsplit(refused.headers["location"])
    assert (refused.status_code, target.path) == (303, "/signin")
    response = signed_in("read-secret", parse_qs(target.query)["next"][0])
    assert response.headers["location"] == "/cells/a%20b?kpi=x%26y&days=2"
    assert call(GUARDED, "GET", "/", cookie_of(response)).json() == {"actor": "may read"}
    assert call(GUARDED, "POST", "/v1/maintenance", cookie_of(response)).status_code == 403


@pytest.mark.parametrize("page", ["//other.test", "/\\other.test", "/\t/other.test", "https://other.test", "", "/\n"])
def test_sign_in_leads_only_to_our_own_pages(page):
    assert signed_in("read-secret", page).headers["location"] == "/"


def test_sign_in_needs_a_token_that_may_read():
    assert [signed_in(token) for token in ("", "wrong", "ingest-secret")] == [None] * 3
    assert (needs_sign_in(GUARDED), needs_sign_in(TOKENLESS)) == (True, False)


def test_the_cookie_is_hidden_from_scripts_and_holds_no_token():
    cookie = signed_in("admin-secret").headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, "Secure" in cookie) == (True, True, False)
    assert "admin-secret" not in cookie
    assert "Secure" in signed_in("admin-secret", scheme="https").headers["set-cookie"]
    behind_proxy = Settings(token="admin-secret", url="https://noc.test")
    assert "Secure" in signed_in("admin-secret", settings=behind_proxy).headers["set-cookie"]
    assert sign_out().headers["set-cookie"].startswith(f'{COOKIE}=""')


def test_a_session_ends_with_its_token_or_its_time_and_cannot_be_extended(monkeypatch):
    cookie = cookie_of(signed_in("admin-secret"))
    assert call(GUARDED, "GET", "/", cookie).status_code == 200
    assert call(Settings(token="rotated"), "GET", "/", cookie).status_code == 401
    assert call(GUARDED, "GET", "/", {"Cookie": cookie["Cookie"].replace("=", "=9")}).status_code == 401
    tomorrow = time.time() + 13 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert call(GUARDED, "GET", "/", cookie).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.test"}, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Origin": "http://127.0.0.1:8000"}, 403),
        ({"Origin": "http://127.0.0.1:8000"}, 200),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_cannot_act_but_may_link(headers, status):
    session = cookie_of(signed_in("admin-secret"))
    for settings in (TOKENLESS, GUARDED):
        for method, path in [("POST", "/v1/records"), ("DELETE", "/v1/maintenance/1"), ("POST", "/signin")]:
            assert call(settings, method, path, headers | session).status_code == status
        assert call(settings, "GET", "/incidents/1", headers | session).status_code == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8000", "[::1]:8000")],
        *[
            (host, 403)
            for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "localhost:1@a", "[", "")
        ],
    ],
)
def test_a_foreign_host_is_refused_only_without_a_token(host, status):
    assert call(TOKENLESS, "GET", "/v1/status", {"Host": host}).status_code == status
    assert call(GUARDED, "GET", "/v1/status", {"Host": host} | bearer("read-secret")).status_code == 200


def test_the_configured_address_is_not_foreign():
    proxied = Settings(url="http://noc.test:8080/")
    assert call(proxied, "GET", "/", {"Host": "noc.test:8080"}).status_code == 200
    assert call(proxied, "POST", "/v1/records", {"Origin": "http://noc.test:8080"}).status_code == 200


def test_every_response_has_security_headers_unless_it_sets_its_own():
    for response in (call(GUARDED, "GET", "/"), call(TOKENLESS, "GET", "/")):
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert (response.headers["x-content-type-options"], response.headers["cache-control"]) == (
            "nosniff",
            "no-store",
        )
    assert call(TOKENLESS, "GET", "/?cache-control=private").headers.get_list("cache-control") == ["private"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "noc.test"])
def test_only_loopback_may_be_bound_without_a_token(host):
    with pytest.raises(InputError, match="CELLWATCH_TOKEN"):
        check_binding(Settings(host=host))
    with pytest.raises(InputError, match="blank"):
        check_binding(Settings(host=host, token=" "))
    for allowed in (
        Settings(host=host, token="t"),
        Settings(host=host, access={"tokens": TOKENS}),
        Settings(host="::1"),
    ):
        check_binding(allowed)


def test_mistaken_settings_are_refused_without_showing_a_secret(tmp_path):
    with pytest.raises(InputError, match="same secret"):
        check_binding(Settings(token="read-secret", access={"tokens": TOKENS}))
    with pytest.raises(InputError, match="PEM certificate"):
        check_binding(Settings(access={"tls_certificate": tmp_path / "absent.pem"}))
    for access in (
        {"tokens": [TOKENS[0] | {"scopes": ["write"]}]},
        {"tokens": [TOKENS[0] | {"token": ""}]},
        {"tls_key": "k"},
    ):
        with pytest.raises(ValidationError) as raised:
            Settings(access=access)
        assert "ingest-secret" not in str(raised.value)
