"""Signing in to the console and out again."""

import re
import time

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from cellwatch.access.keyring import Keyring, new_session
from cellwatch.config.access import Scope
from cellwatch.config.settings import Settings

COOKIE = "cellwatch_session"
SIGN_IN = "/signin"
SIGN_OUT = "/signout"
# Browsers read "//host" and "/\host" as other sites, also with blanks or control characters in between.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


def needs_sign_in(settings: Settings) -> bool:
    return bool(Keyring(settings))


def sign_in(request: Request, settings: Settings, token: str, next_page: str = "/") -> Response | None:
    """A redirect to `next_page` that starts a session, or None unless `token` has the read scope."""
    caller = Keyring(settings).holder_of(token.encode())
    if caller is None or Scope.READ not in caller.scopes:
        return None
    seconds = round(settings.access.session_hours * 3600)
    response = RedirectResponse(next_page if _OWN_PAGE.fullmatch(next_page) else "/", status_code=303)
    response.set_cookie(
        COOKIE,
        new_session(token.encode(), int(time.time()) + seconds),
        max_age=seconds,
        httponly=True,
        secure=request.scope["scheme"] == "https" or settings.base_url.startswith("https:"),
        # Strict would leave the cookie out when on-call follows the link in a notification.
        samesite="lax",
    )
    return response


def sign_out() -> Response:
    response = RedirectResponse(SIGN_IN, status_code=303)
    response.delete_cookie(COOKIE, httponly=True)
    return response
