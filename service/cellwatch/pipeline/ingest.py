"""The first stage: accepted records go into the shards' logs."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from cellwatch.config.storage import Storage
from cellwatch.errors import UnavailableError
from cellwatch.pipeline import entries
from cellwatch.pipeline.progress import progress
from cellwatch.pipeline.sharding import split
from cellwatch.records import codec
from cellwatch.records.batch import Batch
from cellwatch.store.interface import Store, Writes

_FULL = 0.9
_RECHECK_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Delivery:
    """What one request brought."""

    batch: Batch
    model: str | None
    causes: dict[str, int]
    """How many rows or values were refused, by cause."""


class Ingest:
    def __init__(self, store: Store, storage: Storage) -> None:
        self._store, self._limit = store, storage.backlog_limit
        self._backlog, self._checked_at = 0, -_RECHECK_SECONDS

    def append(self, deliveries: Sequence[Delivery]) -> None:
        """Make these requests durable with one commit per shard, or raise UnavailableError."""
        alike: list[tuple[str | None, list[Batch]]] = []
        refused: Counter[str] = Counter()
        for delivery in deliveries:
            refused.update({f"rejections:{cause}": count for cause, count in delivery.causes.items()})
            if delivery.batch.is_empty():
                continue
            if alike and alike[-1][0] == delivery.model and alike[-1][1][0].columns == delivery.batch.columns:
                alike[-1][1].append(delivery.batch)
            else:
                alike.append((delivery.model, [delivery.batch]))
        if alike:
            self._check_room()

        writes: dict[int, Writes] = {}
        for model, batches in alike:
            whole = batches[0] if len(batches) == 1 else pl.concat(batches, rechunk=True)
            times = whole["timestamp"].to_numpy()
            for shard, part in split(whole, len(self._store.shards)).items():
                header = entries.Records(model=model, count=len(part), span=(int(times.min()), int(times.max())))
                change = writes.setdefault(shard, Writes(counts=Counter()))
                change.appends.append((entries.RECORDS, entries.pack(header, codec.encode(part))))
                change.counts["records_accepted"] += header.count
                change.counts["records_queued"] += header.backlog
                self._backlog += header.backlog
        commit(self._store, writes, Writes(counts=dict(refused)))

    def _check_room(self) -> None:
        if self._backlog < self._limit and time.monotonic() - self._checked_at < _RECHECK_SECONDS:
            return
        if self._store.fullness() >= _FULL:
            raise UnavailableError("The store is nearly full. Free some disk space, or give Redis more memory.")
        self._backlog, self._checked_at = progress(self._store).backlog, time.monotonic()
        if self._backlog >= self._limit:
            raise UnavailableError(
                f"{self._backlog:,} records are waiting to be scored, and storage.backlog_limit is {self._limit:,}. "
                "Send these again later, and check that a worker is running."
            )


def commit(store: Store, shard_writes: dict[int, Writes], control: Writes) -> list[int]:
    """Write to the shards, then announce that in the inbox ahead of anything else in `control`."""
    offsets = {shard: store.shards[shard].write(writes, sync=True)[-1] for shard, writes in shard_writes.items()}
    if offsets:
        # Not synced: if it is lost, the correlator finds the records without it.
        control.appends.insert(0, (entries.INBOX, entries.pack(entries.Manifest(at=time.time(), offsets=offsets))))
    return store.control.write(control) if control.appends or control.counts else []
