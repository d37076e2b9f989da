"""Slack, Teams, mail and every other service that Apprise speaks to."""

import logging
import re
from collections.abc import Sequence
from datetime import datetime

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from cellwatch.config.receivers import Receiver
from cellwatch.errors import InputError
from cellwatch.incidents.incident import Severity
from cellwatch.notify.adapter import Adapter, Blame, DeliveryError
from cellwatch.notify.case import Message, Sent
from cellwatch.notify.wording import description, inert, link

_TONES = {Severity.WARNING: NotifyType.WARNING, Severity.CRITICAL: NotifyType.FAILURE}


class Chat(Adapter):
    def __init__(self, receiver: Receiver, base_url: str, timeout: float) -> None:
        # Their logs hold URLs, and with them tokens and passwords.
        for library in ("apprise", "urllib3"):
            logging.getLogger(library).propagate = False
        asset = AppriseAsset(
            app_id="cellwatch",
            app_desc="cellwatch",
            app_url=base_url,
            image_url_mask="",
            image_url_logo="",
            http_redirects=False,
            async_mode=False,
        )
        service = Apprise.instantiate(receiver.url[0].get_secret_value(), asset=asset)
        if service is None:
            raise InputError("expected an Apprise URL such as slack://TOKEN_A/TOKEN_B/TOKEN_C or mailtos://...")
        service.socket_connect_timeout = service.socket_read_timeout = timeout
        self._apprise = Apprise(service, asset=asset)
        self._base_url = base_url

    def send(self, message: Message, earlier: Sequence[Sent], now: datetime) -> None:
        incident = message.incident
        news = {"resolved": "Resolved", "escalated": f"Now {incident.severity}"}
        self._notify(
            f"{news.get(message.event, incident.severity.title())}: {incident.kind}, {inert(incident.subject, 100)}",
            # The link comes early, since services with short messages cut off the end.
            f"{inert(incident.summary)}\n{link(self._base_url, incident.id)}\n{description(incident)}",
            NotifyType.SUCCESS if message.event == "resolved" else _TONES[incident.severity],
        )

    def send_text(self, title: str, body: str) -> None:
        self._notify(title, body, NotifyType.INFO)

    def close(self) -> None:
        self._apprise.clear()

    def _notify(self, title: str, body: str, tone: NotifyType) -> None:
        result = self._apprise.notify(body, title, tone, body_format=NotifyFormat.TEXT)
        if not result:
            # Apprise gives the cause only in its log, from which nothing but these two facts is taken.
            log = " ".join(entry.message for entry in result.logs())
            if status := re.search(r"error=(\d{3})\b", log):
                raise DeliveryError(f"HTTP {status[1]}", Blame.UNCLEAR)
            unreachable = "connection error" in log.lower()
            raise DeliveryError("cannot connect or sign in" if unreachable else "it was not accepted", Blame.UNCLEAR)
