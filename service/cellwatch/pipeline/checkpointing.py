"""When a stage saves its state, so that a restart is quick and its log can be trimmed."""

import time

from cellwatch.store.interface import Store

_LEAST_BYTES = 32 << 20
_MOST_ENTRIES = 2_000
_LONGEST_SECONDS = 300.0
_CROWDED = 0.6
_CROWDED_SECONDS = 1.0


class CheckpointTimer:
    """A log is trimmed behind the older of two checkpoints, so it takes two to free what a stage has read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._bytes = self._entries = self._state_bytes = self._owed = 0
        self._saved_at = self._looked_at = time.monotonic()

    def note(self, entries: int, size: int) -> None:
        self._entries += entries
        self._bytes += size
        self._owed = 2

    def is_due(self) -> bool:
        now = time.monotonic()
        if not self._owed:
            return False
        # Saving a large state is put off until the log has grown as large, which bounds its share of the work.
        if self._bytes >= max(_LEAST_BYTES, self._state_bytes) or now - self._saved_at >= _LONGEST_SECONDS:
            return True
        if self._entries >= max(_MOST_ENTRIES, self._state_bytes >> 14):
            return True
        if now - self._looked_at < _CROWDED_SECONDS:
            return False
        self._looked_at = now
        return self._store.fullness() >= _CROWDED

    def saved(self, state_bytes: int) -> None:
        self._bytes = self._entries = 0
        self._state_bytes, self._saved_at, self._owed = state_bytes, time.monotonic(), max(0, self._owed - 1)
