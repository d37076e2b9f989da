"""Trying a receiver with a made-up incident."""

import uuid
from datetime import UTC, datetime

from cellwatch.incidents.incident import Incident, Kind, Resolution, Severity
from cellwatch.notify.adapter import Adapter, DeliveryError
from cellwatch.notify.case import Message, Sent


def try_receiver(adapter: Adapter, severity: Severity) -> str | None:
    """Open a test incident and resolve it. Returns the reason if that fails."""
    now = datetime.now(UTC)
    incident = Incident(
        id=f"test-{uuid.uuid4().hex[:8]}",
        kind=Kind.ANOMALY,
        severity=severity,
        state="open",
        cells=["test-cell"],
        subject="test-cell",
        started_at=now,
        summary="This is a test from cellwatch. Nothing is wrong.",
    )
    over = incident.model_copy(update={"state": "resolved", "resolved_at": now, "resolution": Resolution.WITHDRAWN})
    opened = Message(event="opened", incident=incident, at=now, offset=0)
    try:
        adapter.send(opened, [], now)
        # Where alerts expire, this one is left to: resolved at once, it would reach nobody.
        if adapter.repeat_every is None:
            adapter.send(
                Message(event="resolved", incident=over, at=now, offset=1), [Sent(message=opened, at=now)], now
            )
    except DeliveryError as error:
        return str(error)
    return None
