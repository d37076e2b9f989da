"""Frames put aside until every file has been seen."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO, Self

import polars as pl


class Spool:
    """Keeps frames in memory up to `budget` bytes, and the rest in a temporary file."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._file: IO[bytes] | None = None
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def keep(self, frame: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        """Returns the way to get it back."""
        self._budget -= 8 * frame.height * frame.width
        if self._budget >= 0:
            return lambda: frame
        file = self._file = self._file or self._closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        start = file.seek(0, 2)
        size = file.write(frame.write_ipc_stream(None, compression="lz4").getbuffer())

        def load() -> pl.DataFrame:
            file.seek(start)
            return pl.read_ipc_stream(file.read(size))

        return load
