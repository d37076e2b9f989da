"""What a KPI's values say, whatever it is called."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_FLOAT32_ERROR = 2.0**-23
_ROWS_FOR_EVIDENCE = 20


@dataclass(frozen=True)
class Column:
    values: NDArray[np.float64]
    """(n,) NaN where missing."""

    @cached_property
    def seen(self) -> NDArray[np.float64]:
        """The values that are there, sorted. One zero stands for none, so that every statistic exists."""
        seen = np.sort(self.values[np.isfinite(self.values)])
        return seen if len(seen) else np.zeros(1)

    def quantile(self, share: float) -> float:
        return float(self.seen[round(share * (len(self.seen) - 1))])

    @cached_property
    def typical(self) -> float:
        """The median size of the values that are not zero, or 0."""
        sizes = np.abs(self.seen[self.seen != 0])
        return float(np.median(sizes)) if len(sizes) else 0.0

    @cached_property
    def is_count(self) -> bool:
        return bool(self.seen[0] >= 0 and np.all(self.seen == np.rint(self.seen)))

    @cached_property
    def resolution(self) -> float:
        """The step that the values were rounded to, or 0."""
        for decimals in range(7):
            scaled = self.seen * 10.0**decimals
            if np.all(np.abs(scaled - np.rint(scaled)) <= np.abs(scaled) * _FLOAT32_ERROR):
                return 10.0**-decimals
        return 0.0

    @property
    def looks_like_dbm(self) -> bool:
        return self.quantile(0.01) >= -150 and self.quantile(0.9) <= -50

    @property
    def ceiling(self) -> float | None:
        """1 or 100, if the values crowd under it and often touch it, as a success rate's do."""
        for full in (1.0, 100.0):
            crowded = self.quantile(0.25) >= 0.9 * full and self.quantile(0.99) <= 1.02 * full
            if crowded and not self.is_count and np.mean(self.seen == full) >= 0.05:
                return full
        return None

    @property
    def could_be_traffic(self) -> bool:
        """Traffic is never negative, and busy hours and cells carry several times what quiet ones do."""
        return self.seen[0] >= 0 and self.quantile(0.5) > 0 and self.quantile(0.9) >= 3 * self.quantile(0.1)

    @cached_property
    def _ranks(self) -> NDArray[np.float64]:
        ranks = np.searchsorted(self.seen, self.values, "left") + np.searchsorted(self.seen, self.values, "right")
        return np.where(np.isfinite(self.values), ranks, np.nan)

    def moves_with(self, other: "Column") -> float:
        """The rank correlation, or 0 where there is too little to tell."""
        both = np.isfinite(self.values) & np.isfinite(other.values)
        mine, theirs = self._ranks[both], other._ranks[both]
        if len(mine) < _ROWS_FOR_EVIDENCE or np.ptp(mine) == 0 or np.ptp(theirs) == 0:
            return 0.0
        return float(np.corrcoef(mine, theirs)[0, 1])

    def is_share_of(self, attempts: "Column", full_scale: float) -> bool:
        """Whether rate × attempts comes out whole, on the rows where rounding leaves that unlikely by chance."""
        telling = (self.values > 0) & (self.values < full_scale) & (attempts.values > 0)
        rate, count = self.values[telling], attempts.values[telling]
        slack = count * (self.resolution / 2 + rate * _FLOAT32_ERROR * 2) / full_scale
        events = rate * count / full_scale
        sharp = slack < 0.2
        if sharp.sum() < _ROWS_FOR_EVIDENCE:
            return False
        nearest = np.rint(events)
        whole = (np.abs(events - nearest) <= slack) & (nearest > 0) & (nearest < count)
        return bool(whole[sharp].mean() >= 0.9)
