"""When a receiver is tried again, and when a message is given up. Pure: time is an argument."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cellwatch.notify.adapter import Blame, DeliveryError

_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_LONGEST_BACKOFF = 30
_STRIKES = 3
_PATIENCE = timedelta(minutes=15)


def _backoff(failures: int) -> timedelta:
    return timedelta(seconds=min(0.5 * 2 ** min(failures, 10), _LONGEST_BACKOFF))


@dataclass(slots=True)
class _Suspect:
    """A message that was refused for an unclear reason."""

    since: datetime
    successes_then: int
    retry_at: datetime = _LONG_AGO
    failures: int = 0
    strikes: int = 0
    """Refusals with another message accepted since the last one, which point at the message."""


class Pacing:
    """A receiver that is down holds up all its messages. A suspect message holds up only its own incident."""

    def __init__(self) -> None:
        self._failures_running = 0
        self._successes = 0
        self._all_wait_until = _LONG_AGO
        self._suspects_wait_until = _LONG_AGO
        self._suspects: dict[str, _Suspect] = {}

    def allows(self, key: str, now: datetime) -> bool:
        suspect = self._suspects.get(key)
        if suspect and now < max(suspect.retry_at, self._suspects_wait_until):
            return False
        return now >= self._all_wait_until

    def turn(self, key: str) -> datetime:
        """Sorts new messages first, then suspects in rotation."""
        return self._suspects[key].retry_at if key in self._suspects else _LONG_AGO

    def succeeded(self, key: str) -> None:
        self.forget(key)
        self._failures_running = 0
        self._successes += 1
        self._suspects_wait_until = _LONG_AGO

    def failed(self, key: str, error: DeliveryError, now: datetime) -> bool:
        """Whether the message should be tried again."""
        if error.blame is Blame.MESSAGE:
            self.forget(key)
            return False
        self._failures_running += 1
        resume = now + max(_backoff(self._failures_running), error.retry_after)
        if error.blame is Blame.RECEIVER:
            self._all_wait_until = resume
            return True
        self._suspects_wait_until = resume
        suspect = self._suspects.setdefault(key, _Suspect(now, self._successes))
        suspect.failures += 1
        suspect.retry_at = now + _backoff(suspect.failures)
        if self._successes > suspect.successes_then:
            suspect.successes_then = self._successes
            suspect.strikes += 1
            if suspect.strikes >= _STRIKES and now - suspect.since >= _PATIENCE:
                self.forget(key)
                return False
        return True

    def forget(self, key: str) -> None:
        self._suspects.pop(key, None)
