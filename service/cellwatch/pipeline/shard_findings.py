"""The correlate stage's place in one shard's findings."""

from collections import deque
from datetime import timedelta

from cellwatch.pipeline import entries
from cellwatch.pipeline.entries import Outcome
from cellwatch.store.interface import Partition

Place = tuple[int, int]
"""The offset of the last outcome taken, and of the last records that it covers."""


class ShardFindings:
    def __init__(self, partition: Partition, place: Place = (0, 0)) -> None:
        self.partition = partition
        self.offset, self.through = min(place[0], partition.end(entries.FINDINGS)), place[1]
        self.bytes_read = 0
        self._ahead: deque[tuple[int, Outcome]] = deque()

    @property
    def place(self) -> Place:
        return self.offset, self.through

    def has(self, records: int, wait: timedelta) -> bool:
        """Whether the shard has scored its records up to this offset."""
        while (self._ahead[-1][1].through if self._ahead else self.through) < records:
            after = self._ahead[-1][0] if self._ahead else self.offset
            read = self.partition.read(entries.FINDINGS, after, max_bytes=4 << 20, wait=wait)
            if not read:
                # A Redis that has lost its last writes may never have these records.
                return self.partition.end(entries.RECORDS) < records
            self.bytes_read += sum(len(entry.payload) for entry in read)
            self._ahead += [(entry.offset, entries.unpack_outcome(entry.payload)) for entry in read]
        return True

    def take(self, records: int) -> list[Outcome]:
        taken = []
        while self._ahead and self.through < records:
            self.offset, outcome = self._ahead.popleft()
            self.through = outcome.through
            taken.append(outcome)
        return taken

    def periods_ahead(self) -> set[int]:
        """Those of the findings that `has` has read, and that are not yet taken."""
        parts = (part for _, outcome in self._ahead for part in outcome.findings)
        return {period.timestamp for part in parts for period in part.periods}
