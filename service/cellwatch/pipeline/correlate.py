"""The correlate stage: the one reader of all findings, and the one writer of incidents and the outbox."""

import logging
import time
from collections import Counter, deque
from datetime import UTC, datetime, timedelta

from cellwatch import metrics
from cellwatch.config.settings import Settings
from cellwatch.errors import UnavailableError
from cellwatch.incidents import snapshot
from cellwatch.incidents.actions import AcceptNormal, Deed
from cellwatch.incidents.correlator import Correlator
from cellwatch.incidents.findings import Period
from cellwatch.pipeline import entries
from cellwatch.pipeline.checkpointing import CheckpointTimer
from cellwatch.pipeline.desk import Desk
from cellwatch.pipeline.entries import Manifest, Outcome, Tick
from cellwatch.pipeline.finder import lineups
from cellwatch.pipeline.models import load_or_nearest
from cellwatch.pipeline.places import places
from cellwatch.pipeline.progress import DataClock, put_clocks
from cellwatch.records.inventory import Inventory
from cellwatch.store.checkpoints import Checkpoints
from cellwatch.store.interface import Advance, Entry, Partition, StaleOffsetError, Store, Writes
from cellwatch.store.registry import Registry

READER = "correlate"
_UNANNOUNCED_SECONDS = 1.0
_KEEPING_UP_SECONDS = 2.0
_COMMIT_SECONDS = 0.1

logger = logging.getLogger(__name__)


class _Findings:
    """A place in one shard's findings."""

    def __init__(self, partition: Partition, offset: int = 0, through: int = 0) -> None:
        self.partition = partition
        self.offset, self.through = min(offset, partition.end(entries.FINDINGS)), through
        self.bytes_read = 0
        self._ahead: deque[tuple[int, Outcome]] = deque()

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


class CorrelateStage:
    """It follows the inbox, and waits at each request until every shard has scored its part.

    So a lagging shard is never taken for silent cells, and a rebuild sees what the first run saw. After any exception
    this object is spent: make another.
    """

    def __init__(self, settings: Settings, store: Store, inventory: Inventory) -> None:
        self._settings, self._store, self._control = settings, store, store.control
        self._checkpoints, self._timer = Checkpoints(settings.data, store.id), CheckpointTimer(store)
        self._correlator = Correlator(settings.incidents, places(inventory))
        self._shards = [_Findings(partition) for partition in store.shards]
        self._offset = 0
        self._model: str | None = None
        self._ends: dict[int, int] = {}
        self._counts: Counter[str] = Counter()
        self._rebuild()
        self._desk = Desk(self._control, self._correlator)
        self._awake_since = self._announced_at = time.time()
        self._still_since: dict[str, tuple[Period | None, float]] = {}
        self._note_clocks()

    def step(self, wait: timedelta) -> None:
        read = self._control.read(entries.INBOX, self._offset, limit=1024, wait=wait)
        if not read:
            self._idle()
        done: list[tuple[Entry, Manifest | Tick | Deed]] = []
        started = time.monotonic()
        for entry in read:
            item = entries.unpack_inbox_entry(entry.payload)
            # What is done is committed before waiting for a shard.
            if not self._apply(item, timedelta(0) if done else wait):
                break
            if isinstance(item, Deed):
                self._desk.record(self._correlator.changes())
                self._desk.apply(item, entry.offset)
            done.append((entry, item))
            if isinstance(item, Deed) or time.monotonic() - started > _COMMIT_SECONDS:
                break
        if done:
            self._commit(done)
        if self._timer.is_due():
            self._checkpoint()

    def close(self) -> None:
        self._checkpoint()

    def _rebuild(self) -> None:
        committed = self._control.offset(READER)
        if checkpoint := self._checkpoints.load(READER, committed):
            self._offset, self._model = checkpoint.offset, checkpoint.meta["model"]
            shards = zip(self._store.shards, checkpoint.meta["shards"], strict=True)
            self._shards = [_Findings(partition, *place) for partition, place in shards]
            snapshot.restore(self._correlator, checkpoint.meta["groups"], checkpoint.arrays)
        self._trimmable = [shard.offset for shard in self._shards]
        while self._offset < committed:
            read = [entry for entry in self._control.read(entries.INBOX, self._offset) if entry.offset <= committed]
            for entry in read:
                self._apply(entries.unpack_inbox_entry(entry.payload), timedelta(0))
                # Ids follow amendments, so they have to be given at least as often as the first run gave them.
                self._correlator.changes()
            self._timer.note(len(read), 0)
            self._offset = read[-1].offset if read else committed
        self._counts.clear()

    def _apply(self, item: Manifest | Tick | Deed, wait: timedelta) -> bool:
        """False if it has to wait for a shard."""
        if isinstance(item, Manifest):
            if not all(self._shards[shard].has(offset, wait) for shard, offset in item.offsets.items()):
                return False
            outcomes = [out for shard, offset in item.offsets.items() for out in self._shards[shard].take(offset)]
            self._counts["records_correlated"] += sum(outcome.records for outcome in outcomes)
            for version in dict.fromkeys(outcome.model for outcome in outcomes if outcome.model):
                if version != self._model:
                    self._correlator.adopt(lineups(load_or_nearest(Registry(self._settings.data), version)))
                    self._model = version
                parts = [part for outcome in outcomes if outcome.model == version for part in outcome.findings]
                self._counts["records_late"] += self._correlator.observe(parts, item.at)
        elif isinstance(item, Tick):
            self._correlator.tick(item.at, item.awake_since)
        elif isinstance(item.what, AcceptNormal):
            self._correlator.accept(item.what.cells)
        return True

    def _commit(self, done: list[tuple[Entry, Manifest | Tick | Deed]]) -> None:
        entry, item = done[-1]
        self._note_clocks()
        self._desk.record(self._correlator.changes())
        if owed := self._desk.owed(self._is_caught_up):
            is_fresh = not isinstance(item, Deed) and time.time() - item.at < _KEEPING_UP_SECONDS
            if is_fresh or self._control.end(entries.INBOX) == entry.offset:
                self._desk.notify(owed)
        writes = self._desk.take_writes()
        writes.counts = dict(self._counts + Counter(writes.counts))
        writes.advance = Advance(READER, self._offset, entry.offset)
        put_clocks(writes, self._clocks())
        self._control.write(writes)
        self._offset, self._announced_at = entry.offset, time.time()
        self._counts.clear()
        self._timer.note(len(done), sum(shard.bytes_read for shard in self._shards))
        for shard in self._shards:
            shard.bytes_read = 0
        for _, each in done:
            if isinstance(each, Manifest):
                metrics.LATENCY.observe(max(0.0, time.time() - each.at))

    def _idle(self) -> None:
        """Whatever time alone brings about goes through the inbox, so that every commit moves the offset."""
        if self._control.offset(READER) != self._offset:
            raise StaleOffsetError
        now = time.time()
        item: Manifest | Tick | None = None
        if (
            self._correlator.is_due(now, self._awake_since)
            or self._desk.has_writes
            or self._desk.owed(self._is_caught_up)
        ):
            item = Tick(at=now, awake_since=self._awake_since)
        elif now - self._announced_at >= _UNANNOUNCED_SECONDS:
            # An API process may have died between writing records and announcing them. Going by the previous look
            # leaves a living one the time to finish.
            self._announced_at = now
            ends = self._ends
            self._ends = {number: shard.partition.end(entries.RECORDS) for number, shard in enumerate(self._shards)}
            if unannounced := {number: end for number, end in ends.items() if end > self._shards[number].through}:
                item = Manifest(at=now, offsets=unannounced)
        if item:
            try:
                # The offset marks it as a stage's write, which a full store still takes.
                stay = Advance(READER, self._offset, self._offset)
                self._control.write(Writes(appends=[(entries.INBOX, entries.pack(item))], advance=stay))
            except UnavailableError as error:
                logger.warning("Cannot write to the inbox", extra={"error": str(error)})

    def _note_clocks(self) -> None:
        for name, (watch, _) in self._correlator.groups.items():
            if name not in self._still_since or self._still_since[name][0] != watch.clock:
                self._still_since[name] = watch.clock, time.monotonic()

    def _is_caught_up(self, group: str | None) -> bool:
        """The clock is near the wall clock, or has stood still."""
        if group not in self._correlator.groups:
            return True
        watch = self._correlator.groups[group][0]
        clock = watch.clock
        if clock and clock.utc_offset is not None and time.time() - clock.timestamp < 2 * watch.info.period:
            return True
        return time.monotonic() - self._still_since[group][1] >= self._settings.incidents.hold_seconds

    def _clocks(self) -> list[DataClock]:
        return [
            DataClock(
                group=name,
                period=watch.clock.as_datetime(),
                period_seconds=watch.info.period,
                moved_at=datetime.fromtimestamp(watch.moved_at, UTC),
                cells=int(watch.roster.regular.sum()),
                cells_reporting=watch.cells_reporting,
            )
            for name, (watch, _) in self._correlator.groups.items()
            if watch.clock
        ]

    def _checkpoint(self) -> None:
        groups, arrays = snapshot.snapshot(self._correlator)
        shards = [(shard.offset, shard.through) for shard in self._shards]
        self._timer.saved(sum(array.nbytes for array in arrays.values()))
        self._checkpoints.save(READER, self._offset, {"model": self._model, "shards": shards, "groups": groups}, arrays)
        self._control.trim(entries.INBOX, self._checkpoints.oldest_offset(READER))
        for shard, offset in zip(self._shards, self._trimmable, strict=True):
            shard.partition.trim(entries.FINDINGS, offset)
        self._trimmable = [shard.offset for shard in self._shards]
