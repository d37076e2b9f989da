"""Which cells have stopped reporting."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cellwatch.incidents.facts import Facts
from cellwatch.incidents.roster import USUAL
from cellwatch.records.cell_index import grown

_DOUBT_BY_HABIT = -np.log(1 - np.minimum(np.arange(256), 99) / 100).astype(np.float32)
_SILENT_DOUBT = 2.5
"""Per period that must be missed. Three misses reach it at a habit of 92%; a patchier cell has to miss more."""


@dataclass(frozen=True, slots=True)
class Attendance:
    """One entry per roster row. Times are in minutes since 1970, to halve the memory of a window of these."""

    missed: NDArray[np.uint16]
    """Periods missed in a row, counting those in which the cell usually reports."""
    doubt: NDArray[np.float32]
    """Minus the log of the chance that the cell's habits explain those."""
    absent_since: NDArray[np.int32]
    kpis_sent: NDArray[np.uint16]
    """In its latest report."""

    @classmethod
    def empty(cls) -> "Attendance":
        return cls(np.zeros(0, np.uint16), np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros(0, np.uint16))

    def sized(self, rows: int) -> "Attendance":
        if len(self.missed) == rows:
            return self
        return Attendance(
            grown(self.missed, rows),
            grown(self.doubt, rows),
            grown(self.absent_since, rows),
            grown(self.kpis_sent, rows),
        )

    def after(self, facts: Facts, habit: NDArray[np.uint8]) -> "Attendance":
        absent = habit > USUAL
        absent[facts.cells] = False
        missed, doubt, since, sent = self.missed.copy(), self.doubt.copy(), self.absent_since, self.kpis_sent.copy()
        missed[facts.cells], doubt[facts.cells], sent[facts.cells] = 0, 0, facts.reports["kpis_sent"]
        if absent.any():
            since = np.where(absent & (missed == 0), np.int32(facts.period.timestamp // 60), since)
            missed += absent & (missed < np.iinfo(np.uint16).max)
            doubt += absent * _DOUBT_BY_HABIT[habit]
        return Attendance(missed, doubt, since, sent)

    def silent(self, periods: int) -> NDArray[np.bool_]:
        return (self.missed >= periods) & (self.doubt >= periods * _SILENT_DOUBT)

    def retired(self, now: int, days: float) -> NDArray[np.bool_]:
        return (self.missed > 0) & (self.absent_since <= now // 60 - int(days * 1440))

    def forgiven(self, cells: NDArray[np.bool_]) -> "Attendance":
        """With these cells' missed periods forgotten."""
        return Attendance(self.missed * ~cells, self.doubt * ~cells, self.absent_since, self.kpis_sent)
