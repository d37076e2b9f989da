"""A loop on a thread of its own, started again whenever it fails."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Protocol

from cellwatch import metrics
from cellwatch.pipeline.trouble import log_failure
from cellwatch.store.interface import StaleOffsetError, StoreUnavailableError

_WAIT = timedelta(seconds=0.25)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 3.0

logger = logging.getLogger(__name__)


class Stage(Protocol):
    def step(self, wait: timedelta) -> None:
        """Do some work, waiting up to `wait` for any to come."""

    def close(self) -> None:
        """Called on a clean stop only."""


class Duty:
    def __init__(self, name: str, make_stage: Callable[[threading.Event], Stage]) -> None:
        self.name, self._make_stage = name, make_stage
        self.failure: str | None = None
        """Why its last attempt failed, until a step succeeds."""
        self.failed_for = 0.0
        """The seconds from the first to the latest of failures in a row, but for the store's, which all share."""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        metrics.ROLE_FAILURES.labels(name)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, deadline: float) -> None:
        """`deadline` is by `time.monotonic`."""
        self._thread.join(max(0.0, deadline - time.monotonic()))

    def _run(self) -> None:
        pause, first_failed_at = _FIRST_PAUSE, None
        while not self._stopping.is_set():
            try:
                stage = self._make_stage(self._stopping)
                while not self._stopping.is_set():
                    stage.step(_WAIT)
                    self.failure, self.failed_for, pause, first_failed_at = None, 0.0, _FIRST_PAUSE, None
                stage.close()
            except StaleOffsetError:
                logger.info("Another process has done this work", extra={"role": self.name})
                self._stopping.wait(1)  # Time to learn whether the lease is lost too.
            except BaseException as error:  # A panic in Polars is not an Exception.
                self.failure = str(error) or type(error).__name__
                log_failure(self.name, error)
                if not isinstance(error, StoreUnavailableError):
                    first_failed_at = first_failed_at or time.monotonic()
                    self.failed_for = time.monotonic() - first_failed_at
                self._stopping.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            stage = None  # type: ignore[assignment]  # Its arrays go before the next are made.


class Periodic:
    """A stage that does one thing every so often."""

    def __init__(
        self,
        work: Callable[[], None],
        seconds: float,
        stopping: threading.Event,
        close: Callable[[], None] = lambda: None,
    ) -> None:
        self._work, self._seconds, self._stopping, self._close = work, seconds, stopping, close

    def step(self, wait: timedelta) -> None:
        try:
            self._work()
        except BaseException:
            self._close()
            raise
        self._stopping.wait(self._seconds)

    def close(self) -> None:
        self._close()
