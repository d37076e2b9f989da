"""Failures that are being retried, kept where any process's status can show them."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from cellwatch import metrics
from cellwatch.errors import CellwatchError, UnavailableError
from cellwatch.store.interface import Partition

_PREFIX = "trouble:"
_SHOWN_FOR = timedelta(seconds=10)

logger = logging.getLogger(__name__)


def log_failure(role: str, error: BaseException) -> None:
    metrics.ROLE_FAILURES.labels(role).inc()
    trace = None if isinstance(error, CellwatchError | OSError) else error
    logger.error("Failed, and will try again", exc_info=trace, extra={"role": role, "error": str(error)})


def show_failure(control: Partition, role: str, reason: str) -> None:
    """As a lease, so that it goes away by itself once nobody repeats it."""
    with suppress(UnavailableError):
        control.acquire(_PREFIX + role, reason[:500], _SHOWN_FOR)


def failures(leases: Mapping[str, str]) -> list[str]:
    """A line for each reason, with the roles that it stops."""
    roles: dict[str, list[str]] = {}
    for name, reason in sorted(leases.items()):
        if name.startswith(_PREFIX):
            roles.setdefault(reason, []).append(name.removeprefix(_PREFIX))
    return [f"Failing, and being retried ({', '.join(names)}): {reason}" for reason, names in roles.items()]
