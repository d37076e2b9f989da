"""The heat map of cells over time. It is laid out in HTML, so that its rows are links and it needs no script."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from cellwatch.operations.heat import Grade, Heat, HeatRow
from cellwatch.reports.zone import Zone

_HOUR, _DAY = 3600, 86_400
_STRIDES = [_HOUR * hours for hours in (1, 2, 3, 6, 12, 24)] + [_DAY * days for days in (2, 4, 7, 14, 28, 91, 364)]
_MOST_TICKS = 5


class Run(NamedTuple):
    grade: str
    columns: int
    words: str


def runs(heat: Heat, row: HeatRow, zone: Zone) -> Iterator[Run]:
    """A row's stretches of one grade."""
    start = heat.start
    for grade, members in groupby(row.grades):
        columns = len(list(members))
        end = start + columns * heat.step
        name = "No record" if grade is Grade.MISSING else grade.name.capitalize()
        words = f"{name}: {zone.local(start):%-d %b %H:%M} to {zone.local(end):%-d %b %H:%M}, {zone.label}"
        yield Run(grade.name.lower(), columns, words)
        start = end


def ticks(heat: Heat, zone: Zone) -> Iterator[tuple[float, str]]:
    """Round local times, each with how far along it is in percent."""
    length = heat.columns * heat.step
    stride = next((stride for stride in _STRIDES if length <= _MOST_TICKS * stride), length // _MOST_TICKS)
    offset = zone.local(heat.start).utcoffset()
    first = heat.start + -(heat.start + (int(offset.total_seconds()) if offset else 0)) % stride
    for time in range(first, heat.start + length, stride):
        is_day = stride >= _DAY or f"{zone.local(time):%H%M}" == "0000"
        # Noon keeps a date right across a change of the clocks.
        text = f"{zone.local(time + _DAY // 2):%-d %b}" if is_day else f"{zone.local(time):%H:%M}"
        yield round(100 * (time - heat.start) / length, 2), text
