"""Frames put aside until every file has been seen."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Self

import polars as pl


class Spool:
    """Keeps frames in memory up to `budget` bytes, and the rest in temporary files."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            self._folder.cleanup()

    def keep(self, frame: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        """Returns the way to get it back."""
        self._budget -= 8 * frame.height * frame.width
        if self._budget >= 0:
            return lambda: frame
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="cellwatch-")
        self._files += 1
        path = Path(self._folder.name, str(self._files))
        frame.write_ipc_stream(path)
        return lambda: pl.read_ipc_stream(path)
