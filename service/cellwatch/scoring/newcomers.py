"""Ids that are not cells yet."""

from collections import OrderedDict
from collections.abc import Iterable

PERIODS_TO_JOIN = 3
CAPACITY = 131_072


class Newcomers:
    """A table of fixed size: when it is full, the id heard from longest ago is forgotten."""

    def __init__(self, waiting: Iterable[tuple[str, Iterable[int]]] = ()) -> None:
        self.waiting = OrderedDict((cell, tuple(times)) for cell, times in waiting)

    def hear(self, cell: str, times: list[int]) -> int | None:
        """Note an id's periods. Once it has sent enough, returns the last period that it spent waiting."""
        heard = sorted({*self.waiting.pop(cell, ()), *times})
        self.waiting[cell] = tuple(heard[: PERIODS_TO_JOIN - 1])
        if len(self.waiting) > CAPACITY:
            self.waiting.popitem(last=False)
        return heard[PERIODS_TO_JOIN - 2] if len(heard) >= PERIODS_TO_JOIN else None

    def forget(self, cell: str) -> None:
        self.waiting.pop(cell, None)
