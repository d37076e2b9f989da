"""PagerDuty's Events API v2."""

import re
from collections.abc import Sequence
from datetime import datetime

from pydantic import SecretStr

from cellwatch.config.receivers import Receiver
from cellwatch.incidents.incident import Incident
from cellwatch.notify.adapter import Adapter, Blame
from cellwatch.notify.case import Message, Sent
from cellwatch.notify.endpoint import Endpoint, blame_by_status, encode, parse_url
from cellwatch.notify.wording import facts, link, one_line

_EVENTS_API = SecretStr("https://events.pagerduty.com/v2/enqueue")
_ACTIONS = {"opened": "trigger", "escalated": "trigger", "acknowledged": "acknowledge", "resolved": "resolve"}


class PagerDuty(Adapter):
    takes_acknowledgements = True

    def __init__(self, receiver: Receiver, base_url: str, timeout: float) -> None:
        self._routing_key = receiver.routing_key.get_secret_value().strip() if receiver.routing_key else ""
        self._base_url = base_url
        self._endpoint = Endpoint(parse_url(receiver.url[0] if receiver.url else _EVENTS_API), timeout, blame=_blame)

    def send(self, message: Message, earlier: Sequence[Sent], now: datetime) -> None:
        action = _ACTIONS[message.event]
        event = {
            "routing_key": self._routing_key,
            "event_action": action,
            "dedup_key": f"cellwatch-{message.incident.id}"[:255],
        }
        self._endpoint.post(encode(event | self._details(message) if action == "trigger" else event))

    def close(self) -> None:
        self._endpoint.close()

    def _details(self, message: Message) -> dict[str, object]:
        incident = message.incident
        url = link(self._base_url, incident.id)
        return {
            "payload": _payload(incident) | {"timestamp": message.at.isoformat()},
            "client": "cellwatch",
            "client_url": url,
            "links": [{"href": url, "text": "The incident in cellwatch"}],
        }


def _payload(incident: Incident) -> dict[str, object]:
    # The limit on a summary holds whether PagerDuty counts characters or bytes.
    summary = one_line(incident.summary, 1024).encode()[:1024].decode(errors="ignore")
    places = {"component": incident.site, "group": incident.region}
    return {
        "summary": summary or incident.kind,
        "source": one_line(incident.subject, 255) or "cellwatch",
        "severity": incident.severity,
        "class": incident.kind,
        **{field: one_line(place, 255) for field, place in places.items() if place},
        "custom_details": {one_line(name, 255): one_line(value, 4096) for name, value in facts(incident)},
    }


def _blame(status: int, reply: bytes) -> Blame:
    """A 400 is final, unless it is about the routing key: the event is then good once the setting is."""
    if status == 400:
        return Blame.RECEIVER if re.search(rb"routing.key", reply, re.IGNORECASE) else Blame.MESSAGE
    return Blame.RECEIVER if status >= 500 else blame_by_status(status, reply)
