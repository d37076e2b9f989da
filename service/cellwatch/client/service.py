"""HTTP calls to a running service, with the token, retries and plain errors."""

import time
from collections.abc import Callable, Mapping
from typing import Any, Self

import httpx

from cellwatch.access.tls import client_verification
from cellwatch.config.settings import Settings
from cellwatch.errors import CellwatchError, InputError, LimitError, NotFoundError, UnavailableError

_LONGEST_WAIT = 60.0
_NOT_TAKEN = (429, 503)
_MAYBE_TAKEN = (408, 500, 502, 504)
_ERRORS = {400: InputError, 404: NotFoundError, 413: LimitError, 415: InputError, 422: InputError}


class ServiceClient:
    """`get`, `post` and `delete` return the reply's JSON, and raise a CellwatchError for anything but success.

    A failed call is tried again for up to `patience` seconds, and `on_retry` is told why and how long it waits.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        patience: float = 3.0,
        timeout: float = 120.0,
        on_retry: Callable[[str, float], None] | None = None,
    ) -> None:
        token = settings.token.get_secret_value().strip() if settings.token else ""
        if not (token.isascii() and token.isprintable()):
            raise InputError("Expected a token of plain ASCII characters. Check CELLWATCH_TOKEN.")
        url = _checked_url(settings.base_url)
        self.address = str(url.copy_with(userinfo=b"")).rstrip("/")
        self.patience = patience
        self._on_retry = on_retry
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            verify=client_verification(settings),
            timeout=httpx.Timeout(timeout, connect=10),
            # A proxy from the environment cannot reach this machine's loopback, and should not see the token.
            trust_env=url.host not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **params: Any) -> Any:
        return self._json(self.request("GET", path, params=params))

    def post(self, path: str, json: Any = None, **options: Any) -> Any:
        return self._json(self.request("POST", path, json=json, **options))

    def delete(self, path: str, **params: Any) -> Any:
        return self._json(self.request("DELETE", path, params=params))

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
    ) -> httpx.Response:
        """A POST that the service may already have carried out is only sent again if it is `repeatable`."""
        repeatable = repeatable or method != "POST"
        given = {name: value for name, value in (params or {}).items() if value is not None}
        deadline = time.monotonic() + self.patience
        backoff = 0.25
        while True:
            try:
                reply = self._http.request(
                    method, path, params=given or None, json=json, content=content, headers=headers
                )
            except httpx.RequestError as error:
                problem = f"Cannot reach cellwatch at {self.address} ({error}). Start `cellwatch serve`, or give --url."
                may_retry, wait = repeatable or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout), backoff
            else:
                if reply.is_success:
                    return reply
                problem = self._explain(reply)
                if reply.status_code not in _NOT_TAKEN + _MAYBE_TAKEN:
                    raise _ERRORS.get(reply.status_code, CellwatchError)(problem)
                may_retry, wait = repeatable or reply.status_code in _NOT_TAKEN, max(backoff, _retry_after(reply))
            if not may_retry or time.monotonic() + wait > deadline:
                raise UnavailableError(problem)
            if self._on_retry:
                self._on_retry(problem, wait)
            time.sleep(wait)
            backoff = min(2 * backoff, _LONGEST_WAIT / 4)

    def _json(self, reply: httpx.Response) -> Any:
        try:
            return reply.json() if reply.content else None
        except ValueError:
            raise CellwatchError(f"Expected JSON from cellwatch at {self.address}, got a page. Check --url.") from None

    def _explain(self, reply: httpx.Response) -> str:
        try:
            detail = str(reply.json()["detail"])
        except (ValueError, LookupError, TypeError):
            detail = f"{self.address} answered {reply.status_code} {reply.reason_phrase}."
        if reply.status_code in (401, 403):
            return f"{detail.rstrip('.')}. Set CELLWATCH_TOKEN to a token that may do this."
        return detail


def _checked_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("Expected an address such as http://127.0.0.1:8000 for --url.")
    return url


def _retry_after(reply: httpx.Response) -> float:
    seconds = reply.headers.get("Retry-After", "")
    return min(float(seconds), _LONGEST_WAIT) if seconds.isdecimal() else 0.0
