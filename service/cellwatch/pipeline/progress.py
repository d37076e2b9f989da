"""How far records have got, over the whole deployment."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, TypeAdapter

from cellwatch.data_time import DataTime
from cellwatch.store.interface import Document, Store, Writes

_STATE, _CLOCKS = "state", "clocks"


class DataClock(BaseModel):
    group: str
    period: DataTime
    """The latest period that the group has reached."""
    period_seconds: int
    moved_at: datetime
    """When it reached that, by the wall clock."""
    cells: int
    cells_reporting: int
    """In the latest decided period."""


_CLOCK_LIST = TypeAdapter(list[DataClock])


@dataclass(frozen=True, slots=True)
class Progress:
    counters: Counter[str]

    @property
    def backlog(self) -> int:
        return max(0, self.counters["records_queued"] - self.counters["records_correlated"])


def progress(store: Store) -> Progress:
    # The later stage is read first, so that work in flight shows as backlog and never as done.
    counters = Counter(store.control.counters())
    for shard in store.shards:
        counters.update(shard.counters())
    return Progress(counters)


def put_clocks(writes: Writes, clocks: list[DataClock]) -> None:
    writes.puts.append((_STATE, Document(_CLOCKS, _CLOCK_LIST.dump_json(clocks))))


def data_clocks(store: Store) -> list[DataClock]:
    [body] = store.control.get(_STATE, [_CLOCKS])
    return _CLOCK_LIST.validate_json(body) if body else []
