"""The archive stage: a shard's records and scores go to the Parquet history, under an offset of their own."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, fields, replace
from itertools import groupby

import numpy as np
import polars as pl

from cellwatch.pipeline.frames import score_frame
from cellwatch.records.batch import Batch
from cellwatch.records.merge import stack
from cellwatch.scoring.group_scorer import Scored
from cellwatch.store.history import History
from cellwatch.store.interface import Advance, Partition, Writes

_READER = "archive"
_MOST_ROWS = 100_000
_MOST_ENTRIES = 2_000
_LONGEST_SECONDS = 10.0
_IDLE_SECONDS = 2.0
"""An idle shard writes at once, but no more often than this, since each write makes a file."""

_writer = ThreadPoolExecutor(1, thread_name_prefix="archive")


@dataclass(slots=True)
class _Load:
    through: int
    since: float = field(default_factory=time.monotonic)
    rows: int = 0
    values: list[Batch] = field(default_factory=list)
    scores: list[tuple[str, Scored, pl.Series]] = field(default_factory=list)


class Archive:
    """Writes happen on another thread, one at a time. After a crash they are repeated, which readers do not see."""

    def __init__(self, partition: Partition, history: History) -> None:
        self._partition, self._history = partition, history
        self.offset = partition.offset(_READER)
        self._load: _Load | None = None
        self._writing: Future[None] | None = None
        self._written_at = 0.0

    def add(self, through: int, batch: Batch | None, model: str | None, results: list[Scored]) -> None:
        if through > self.offset:
            load = self._load = self._load or _Load(through)
            load.through = through
            if batch is not None:
                load.rows += len(batch)
                load.values.append(batch)
            load.scores += [(model or "", scored, scored.cell_ids) for scored in results]

    def write_if_due(self, *, idle: bool) -> None:
        if self._writing and self._writing.done():
            self._wait()
        if load := self._load:
            now = time.monotonic()
            full = load.rows >= _MOST_ROWS or len(load.values) >= _MOST_ENTRIES
            if full or now - load.since >= _LONGEST_SECONDS or (idle and now - self._written_at >= _IDLE_SECONDS):
                self._start()

    def flush(self) -> None:
        self._start()
        self._wait()

    def _start(self) -> None:
        self._wait()
        if load := self._load:
            self._load, self._written_at = None, time.monotonic()
            self._writing = _writer.submit(self._write, load)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()
            self._writing = None

    def _write(self, load: _Load) -> None:
        if load.values:
            self._history.write_values(stack(load.values))
        by_group = sorted(load.scores, key=lambda item: (item[0], item[1].group.name))
        for (model, _), items in groupby(by_group, key=lambda item: (item[0], item[1].group.name)):
            _, results, ids = zip(*items, strict=True)
            frame = score_frame(_joined(results), pl.concat(ids), ranges=True)
            self._history.write_scores(frame.with_columns(model=pl.lit(model)))
        self._partition.write(Writes(advance=Advance(_READER, self.offset, load.through)))
        self.offset = load.through


def _joined(results: tuple[Scored, ...]) -> Scored:
    """Many small results as one, since a table costs about the same to make whatever its length."""
    parts = {}
    for name in ("readings", "rows", "scores"):
        each = [getattr(scored, name) for scored in results]
        parts[name] = type(each[0])(*(np.concatenate([getattr(x, f.name) for x in each]) for f in fields(each[0])))
    return replace(results[0], **parts)
