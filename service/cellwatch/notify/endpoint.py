"""Posting JSON to a receiver, and telling what a failure means."""

import json
import logging
from collections.abc import Callable, Mapping
from datetime import timedelta

import httpx
from pydantic import SecretStr

from cellwatch.errors import InputError
from cellwatch.notify.adapter import Blame, DeliveryError

_LONGEST_RETRY_AFTER = 300
_RECEIVER_STATUSES = {401, 403, 404, 405, 407, 408, 410, 429, 502, 503, 504}


def blame_by_status(status: int, reply: bytes) -> Blame:
    if status < 400 or status in _RECEIVER_STATUSES:
        return Blame.RECEIVER
    return Blame.MESSAGE if status == 413 else Blame.UNCLEAR


def parse_url(url: SecretStr) -> httpx.URL:
    try:
        parsed = httpx.URL(url.get_secret_value())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise InputError("expected a URL such as https://host:port/path")
    return parsed


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


class Endpoint:
    def __init__(
        self,
        url: httpx.URL,
        timeout: float,
        token: SecretStr | None = None,
        blame: Callable[[int, bytes], Blame] = blame_by_status,
    ) -> None:
        # These log every URL, and a webhook's URL is often its password.
        for library in ("httpx", "httpcore"):
            logging.getLogger(library).setLevel(logging.WARNING)
        headers = {"Content-Type": "application/json", "User-Agent": "cellwatch", "Accept-Encoding": "identity"}
        if token:
            bearer = token.get_secret_value().strip()
            if not (bearer.isascii() and bearer.isprintable()):
                raise InputError("expected a token of printable ASCII characters")
            headers["Authorization"] = f"Bearer {bearer}"
        self._url = url
        self._blame = blame
        self._client = httpx.Client(headers=headers, timeout=timeout, follow_redirects=False)

    def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                # A reply may be endless, so no more than its first piece is read.
                if not response.is_success:
                    raise self._refusal(response, next(response.iter_raw(), b""))
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise DeliveryError(f"cannot connect: {error}", Blame.RECEIVER) from None
        except httpx.TimeoutException:
            raise DeliveryError("no answer in time", Blame.RECEIVER, may_have_arrived=True) from None
        except httpx.HTTPError as error:
            reason = f"the connection failed ({type(error).__name__})"
            raise DeliveryError(reason, Blame.RECEIVER, may_have_arrived=True) from None

    def close(self) -> None:
        self._client.close()

    def _refusal(self, response: httpx.Response, reply: bytes) -> DeliveryError:
        status = response.status_code
        reason = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if 300 <= status < 400:
            reason += ": redirects are not followed, so configure the final URL"
        seconds = response.headers.get("Retry-After", "")[:9]
        return DeliveryError(
            reason,
            self._blame(status, reply),
            may_have_arrived=status in (500, 502, 504),
            retry_after=timedelta(seconds=min(int(seconds), _LONGEST_RETRY_AFTER) if seconds.isdecimal() else 0),
        )
