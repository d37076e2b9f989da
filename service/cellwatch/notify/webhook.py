"""A webhook, signed as the Standard Webhooks specification describes."""

import base64
import hashlib
import hmac
from collections.abc import Sequence
from datetime import datetime

from pydantic import SecretStr

from cellwatch.config.receivers import Receiver
from cellwatch.errors import InputError
from cellwatch.notify.adapter import Adapter
from cellwatch.notify.case import Message, Sent
from cellwatch.notify.endpoint import Endpoint, encode, parse_url
from cellwatch.notify.wording import link


class Webhook(Adapter):
    def __init__(self, receiver: Receiver, base_url: str, timeout: float) -> None:
        self._key = _signing_key(receiver.secret) if receiver.secret else None
        self._base_url = base_url
        self._endpoint = Endpoint(parse_url(receiver.url[0]), timeout, receiver.token)

    def send(self, message: Message, earlier: Sequence[Sent], now: datetime) -> None:
        incident = message.incident
        shown = incident.model_dump(mode="json") | {"url": link(self._base_url, incident.id)}
        body = encode({"event": message.event, "incident": shown})
        # The same on every retry, so that the receiver can tell a repeat.
        identity = "msg_" + hashlib.sha256(f"{incident.id} {message.offset} {message.at}".encode()).hexdigest()[:32]
        timestamp = str(int(now.timestamp()))
        headers = {"webhook-id": identity, "webhook-timestamp": timestamp}
        if self._key:
            signature = hmac.digest(self._key, f"{identity}.{timestamp}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        self._endpoint.post(body, headers)

    def close(self) -> None:
        self._endpoint.close()


def _signing_key(secret: SecretStr) -> bytes:
    text = secret.get_secret_value()
    if not text.startswith("whsec_"):
        return text.encode()
    try:
        key = base64.b64decode(text.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise InputError("expected base64 after whsec_ in the secret")
    return key
