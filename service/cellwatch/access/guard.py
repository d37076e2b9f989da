"""The one gate that every request passes. It reads headers only, so a refused body is never parsed."""

import re
import time
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import quote, urlencode, urlsplit

from starlette.requests import cookie_parser
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Send
from starlette.types import Scope as Connection

from cellwatch.access.keyring import LOCAL, Caller, Keyring
from cellwatch.access.routes import READING_METHODS, needed_scope, permits
from cellwatch.access.sessions import COOKIE, SIGN_IN
from cellwatch.access.tls import check_certificate
from cellwatch.config.settings import Settings
from cellwatch.errors import InputError

Headers = dict[bytes, bytes]

_HOST = re.compile(r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:]+))(?::\d*)?")
# A response keeps any of these that it sets itself. Plotly styles its charts inline and exports them through blobs.
_SECURITY_HEADERS = {
    b"content-security-policy": b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:;"
    b" object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}
_STATIC_HEADERS = _SECURITY_HEADERS | {b"cache-control": b"no-cache"}


def check_binding(settings: Settings) -> None:
    """Refuse to listen in a way that is unsafe or cannot work."""
    if not Keyring(settings) and not _is_loopback(settings.host):
        raise InputError(
            f"Refusing to listen on {settings.host or 'every address'} without a token, as anyone who reaches it could"
            " read and change everything. Set CELLWATCH_TOKEN, or listen on 127.0.0.1."
        )
    check_certificate(settings)


class Guard:
    """Gives the app the caller's name and scopes as `request.state.actor` and `request.state.scopes`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self._keyring = Keyring(settings)
        public = urlsplit(settings.base_url)
        self._public_host = public.hostname
        self._public_origin = f"{public.scheme}://{public.netloc}".lower().encode()

    async def __call__(self, connection: Connection, receive: Receive, send: Send) -> None:
        if connection["type"] == "lifespan":
            return await self.app(connection, receive, send)
        defaults = _STATIC_HEADERS if connection["path"].startswith("/static/") else _SECURITY_HEADERS

        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                names = dict(own)
                message["headers"] = own + [header for header in defaults.items() if header[0] not in names]
            await send(message)

        refusal = self._admit(connection)
        return await (refusal or self.app)(connection, receive, send_secured)

    def _admit(self, connection: Connection) -> Response | None:
        """Note who is calling, and return the refusal if they may not."""
        headers: Headers = dict(connection["headers"])
        method = connection.get("method", "WEBSOCKET")
        # With no token, a page on a name that its owner points at 127.0.0.1 could otherwise call the service.
        if not self._keyring and not self._is_own_host(headers.get(b"host", b"localhost")):
            return _refusal(403, "Without a token only localhost and the host of the `url` setting are served.")
        if method not in READING_METHODS and self._is_cross_site(headers):
            return _refusal(403, "A page on another site may not send this request.")

        caller = self._identify(headers)
        state = connection.setdefault("state", {})
        state["actor"], state["scopes"] = (caller.name, caller.scopes) if caller else (None, frozenset())
        if permits(state["scopes"], method, connection["path"]):
            return None
        if caller:
            scope = needed_scope(method, connection["path"])
            challenge = f'Bearer error="insufficient_scope", scope="{scope}"'
            return _refusal(403, f"This needs a token with the {scope} scope.", challenge)
        if method == "GET" and b"text/html" in headers.get(b"accept", b"") and b"authorization" not in headers:
            return _to_sign_in(connection)
        return _refusal(401, "Expected a valid token, as `Authorization: Bearer TOKEN`.", "Bearer")

    def _identify(self, headers: Headers) -> Caller | None:
        if not self._keyring:
            return LOCAL
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            return self._keyring.holder_of(token)
        session = cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(COOKIE)
        return self._keyring.session_holder(session, time.time()) if session else None

    def _is_own_host(self, header: bytes) -> bool:
        match = _HOST.fullmatch(header.decode("latin-1").lower())
        host = (match["address"] or match["name"]) if match else ""
        return host == self._public_host or _is_loopback(host)

    def _is_cross_site(self, headers: Headers) -> bool:
        """Browsers send Sec-Fetch-Site to HTTPS and loopback addresses, and Origin to all. Programs send neither."""
        if site := headers.get(b"sec-fetch-site"):
            return site not in (b"same-origin", b"none")
        if (origin := headers.get(b"origin")) is None:
            return False
        return origin != self._public_origin and origin.partition(b"://")[2] != headers.get(b"host")


@lru_cache(maxsize=64)
def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _refusal(status: int, message: str, challenge: str | None = None) -> Response:
    return JSONResponse({"detail": message}, status, {"WWW-Authenticate": challenge} if challenge else None)


def _to_sign_in(connection: Connection) -> Response:
    page = quote(connection["path"])
    if query := connection["query_string"]:
        page += f"?{query.decode('latin-1')}"
    return RedirectResponse(f"{SIGN_IN}?{urlencode({'next': page})}", status_code=303)
