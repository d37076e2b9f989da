"""Compacting the history, and forgetting what is past its retention."""

import time
from collections.abc import Callable

from cellwatch.incidents.actions import Deed
from cellwatch.incidents.incident import Incident
from cellwatch.operations.deployment import Deployment
from cellwatch.pipeline.progress import data_clocks, progress
from cellwatch.pipeline.trouble import log_failure
from cellwatch.store.incidents import AUDIT, INCIDENTS, documents, seconds
from cellwatch.store.interface import Writes

_DAY = 86_400
_BUSY_RECORDS = 100_000
_LONGEST_DELAY_SECONDS = 300.0


class Upkeep:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._expired_on: int | None = None
        self._compacted_at = time.monotonic()

    def step(self, keep_going: Callable[[], bool]) -> None:
        try:
            # Expiry comes first: it frees the room that compaction needs.
            self._expire()
            self._compact(keep_going)
        except OSError as error:
            log_failure("upkeep", error)  # Raised, it would be tried again at once, on a disk that is full.

    def _compact(self, keep_going: Callable[[], bool]) -> None:
        """It costs several times what writing did, so it lets a burst of records go first."""
        is_overdue = time.monotonic() - self._compacted_at >= _LONGEST_DELAY_SECONDS
        if is_overdue or progress(self._deployment.store).backlog < _BUSY_RECORDS:
            self._deployment.history.compact(keep_going)
            self._compacted_at = time.monotonic()

    def _expire(self) -> None:
        deployment, storage = self._deployment, self._deployment.settings.storage
        now = self._now()
        if now is None or now // _DAY == self._expired_on:
            return
        deployment.history.expire(now - storage.history_days * _DAY)
        self._expire_incidents(now - storage.incident_days * _DAY, time.time() - storage.incident_days * _DAY)
        self._expired_on = now // _DAY

    def _now(self) -> int | None:
        """The data clock. Before there is one nothing expires, since the first training may need it all."""
        return max((seconds(clock.period) for clock in data_clocks(self._deployment.store)), default=None)

    def _expire_incidents(self, before: int, acted_before: float) -> None:
        control = self._deployment.store.control
        old = (Incident.model_validate_json(doc.body) for doc in documents(control, INCIDENTS) if doc.rank < before)
        deletes = [
            (INCIDENTS, i.id) for i in old if i.resolved_at and seconds(i.resolved_at) < before and not i.notified
        ]
        for document in documents(control, AUDIT):
            if Deed.model_validate_json(document.body).at.timestamp() < acted_before:
                deletes.append((AUDIT, document.key))
        for start in range(0, len(deletes), 1000):
            control.write(Writes(deletes=deletes[start : start + 1000]))
