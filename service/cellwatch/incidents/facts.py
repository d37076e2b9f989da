"""Everything known so far about one period of one group."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cellwatch.incidents.findings import OPAQUE_REPORT, REPORT, Finding, Period


@dataclass(slots=True)
class Facts:
    period: Period
    first_arrival: float = 0.0
    reports: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, REPORT))
    """Sorted by `cell`, which is the cell's row in the roster."""
    findings: dict[int, Finding] = field(default_factory=dict)
    accepted: set[int] = field(default_factory=set)
    """The cells whose new normal an operator accepted in this period."""

    @property
    def cells(self) -> NDArray[np.int32]:
        return self.reports["cell"]

    def add(self, reports: NDArray[np.void], findings: dict[int, Finding]) -> None:
        if self.findings:
            for cell in np.intersect1d(list(self.findings), reports["cell"]).tolist():
                del self.findings[cell]
        self.findings |= findings
        if not len(self.reports) and len(reports) == 1:  # A one-cell network comes here for every record.
            self.reports = reports.copy()
            return
        both = np.concatenate([self.reports.view(OPAQUE_REPORT), reports.view(OPAQUE_REPORT)])
        cells = both.view(REPORT)["cell"]
        order = np.argsort(cells, kind="stable")
        is_last = np.ones(len(order), np.bool_)
        is_last[:-1] = cells[order[1:]] != cells[order[:-1]]
        self.reports = both[order[is_last]].view(REPORT)

    def reports_of(self, cells: list[int]) -> NDArray[np.void]:
        """The reports of those of these cells that sent one."""
        if not len(self.reports):
            return self.reports
        places = np.minimum(np.searchsorted(self.cells, cells), len(self.reports) - 1)
        return np.asarray(self.reports[places[self.cells[places] == cells]])
