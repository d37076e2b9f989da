"""The cells of one group: where they are, and at which hours they report."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellwatch.incidents.case import DEMAND, NETWORK, Key, Scope
from cellwatch.incidents.findings import Period
from cellwatch.records.cell_index import CellIndex, grown

USUAL = 50
"""A cell is expected at an hour in which it reports in more than this percentage of periods."""
_DAILY_LEARNING = 0.45
"""A cell that training never saw is expected at an hour once it has reported in it on two days."""


class GroupInfo(NamedTuple):
    name: str
    period: int
    """Its length in seconds."""
    trained_until: int
    kpis: int
    traffic_kpi: str | None


@dataclass(frozen=True, slots=True)
class Lineup:
    """What a model knows of a group."""

    info: GroupInfo
    cells: pl.DataFrame
    reporting: NDArray[np.uint8]


class Place(NamedTuple):
    """What the inventory says of a cell."""

    site: str | None = None
    region: str | None = None
    priority: float = 1.0


_NOWHERE = Place()


class _Layout(NamedTuple):
    sizes: Counter[Key]
    site_rows: dict[str, list[int]]
    largest_site: list[int]


class Roster:
    ARRAYS = ("habit", "trained", "regular", "heard", "last_report")

    def __init__(self, places: dict[str, Place]) -> None:
        self.index = CellIndex()
        self.sites: list[str | None] = []
        self.habit = np.zeros((0, 24), np.uint8)
        self.trained = np.zeros(0, np.bool_)
        self.regular = np.zeros(0, np.bool_)
        """Trained on, or expected at some hour since. Ids that come and go never are."""
        self.heard = np.zeros(0, np.bool_)
        """Has been part of a period that the clock reached."""
        self.last_report = np.zeros(0, np.int64)
        self._places = places
        self._layout: _Layout | None = None

    def __len__(self) -> int:
        """The number of rows, some of which may be free."""
        return len(self.sites)

    def enrol(self, cell_ids: list[str]) -> NDArray[np.int64]:
        """These cells' rows, adding the ones that have none."""
        rows = self.index.rows(cell_ids)
        if len(new := np.flatnonzero(rows < 0)):
            rows[new] = [self.index.add(cell_ids[position]) for position in new]
            size = len(self.index.ids)
            self.sites += [None] * (size - len(self.sites))
            for name in self.ARRAYS:
                setattr(self, name, grown(getattr(self, name), size))
            self._layout = None
        return rows

    def adopt(self, lineup: Lineup) -> None:
        rows = self.enrol(lineup.cells["cell_id"].to_list())
        self.trained[:] = False
        self.trained[rows] = self.regular[rows] = True
        self.habit[rows] = lineup.reporting
        self.move(dict(lineup.cells.select("cell_id", "site_id").drop_nulls().iter_rows()))

    def move(self, sites: dict[str, str]) -> None:
        for cell, site in sites.items():
            if (row := self.index.row(cell)) is not None and self.sites[row] != site:
                self.sites[row] = site
                self._layout = None

    def remove(self, rows: NDArray[np.int64]) -> None:
        self.index.remove(rows)
        for name in self.ARRAYS:
            getattr(self, name)[rows] = 0
        for row in rows:
            self.sites[row] = None
        self._layout = None

    def habit_at(self, period: Period) -> NDArray[np.uint8]:
        return self.habit[:, period.local_time // 3600 % 24]

    def learn_habit(self, rows: NDArray[np.integer], period: Period, length: int) -> None:
        if len(new := rows[~self.trained[rows]]):
            habit = self.habit_at(period)
            gain = 1 - (1 - _DAILY_LEARNING) ** (length / 3600)
            habit[new] += np.round((100 - habit[new]) * gain).astype(np.uint8)
            self.regular[new] |= habit[new] > USUAL

    def place(self, cell: str) -> Place:
        listed = self._places.get(cell, _NOWHERE)
        row = self.index.row(cell)
        return listed if listed.site or row is None else Place(self.sites[row], listed.region, listed.priority)

    def site(self, row: int) -> str | None:
        return self._places.get(self.index.ids[row] or "", _NOWHERE).site or self.sites[row]

    def size(self, key: Key) -> int:
        """How many cells a site, a region or the network has."""
        return int(self.regular.sum()) if key in (NETWORK, DEMAND) else self._laid_out().sizes[key]

    def site_rows(self) -> dict[str, list[int]]:
        return self._laid_out().site_rows

    def largest_site(self) -> list[int]:
        return self._laid_out().largest_site

    def _laid_out(self) -> _Layout:
        if self._layout is None:
            regions: Counter[str] = Counter()
            by_site: dict[str, list[int]] = {}
            for row, cell in enumerate(self.index.ids):
                listed = self._places.get(cell or "", _NOWHERE)
                if site := self.site(row):
                    by_site.setdefault(site, []).append(row)
                if listed.region:
                    regions[listed.region] += 1
            sizes = Counter({Key(Scope.REGION, region): count for region, count in regions.items()})
            sizes.update({Key(Scope.SITE, site): len(rows) for site, rows in by_site.items()})
            self._layout = _Layout(sizes, by_site, max(by_site.values(), key=len, default=[]))
        return self._layout
