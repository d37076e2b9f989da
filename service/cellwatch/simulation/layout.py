"""What never changes in a simulated network: its sites, and the size, habits and radio of each cell."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.int64]

# Demand at each hour from midnight, as a percentage of the weekday peak: weekdays, then weekends.
_BUSINESS = (
    (14, 11, 9, 8, 8, 9, 15, 38, 72, 92, 100, 99, 94, 93, 97, 96, 90, 74, 52, 38, 30, 25, 21, 17),
    (16, 13, 10, 9, 8, 8, 10, 15, 23, 32, 39, 43, 44, 43, 42, 41, 39, 36, 32, 28, 25, 22, 19, 16),
)
_RESIDENTIAL = (
    (52, 35, 25, 20, 18, 20, 31, 49, 52, 48, 47, 50, 57, 56, 52, 53, 59, 70, 82, 92, 99, 100, 92, 73),
    (60, 44, 31, 23, 19, 19, 23, 34, 51, 66, 75, 79, 81, 80, 78, 78, 80, 85, 91, 97, 102, 102, 95, 77),
)
_RURAL = (
    (24, 15, 11, 10, 12, 22, 44, 64, 68, 68, 70, 75, 82, 78, 72, 73, 79, 88, 97, 100, 94, 79, 57, 37),
    (29, 19, 13, 11, 11, 17, 32, 52, 69, 80, 87, 91, 93, 90, 87, 87, 89, 94, 99, 101, 96, 83, 62, 41),
)
_WEEKS = np.array([weekday * 5 + weekend * 2 for weekday, weekend in (_BUSINESS, _RESIDENTIAL, _RURAL)]) / 100
_SHARE_OF_SITES = (0.3, 0.5, 0.2)
_PEAK_USERS = np.array([34.0, 26.0, 7.0])
_FIRST_MONDAY = 4 * 86400


@dataclass(frozen=True, slots=True)
class Layout:
    """Each array has an item per cell."""

    cell_ids: pl.Series
    site_ids: pl.Series
    site: Ints
    week: Floats
    """Usual users in each of the week's 168 hours, shape (168, cells)."""
    unrest: Floats
    """How noisy the cell's demand is; 1 is typical."""
    appetite: Floats
    """Data per user; 1 is typical. The next three are relative in the same way."""
    chattiness: Floats
    mobility: Floats
    fragility: Floats
    capacity: Floats
    """The users that would fill the cell."""
    cqi: Floats
    rsrp: Floats
    noise_floor: Floats

    def usual_users(self, local_times: Ints) -> Floats:
        """Shape (times, cells)."""
        hours = (local_times - _FIRST_MONDAY) / 3600 - 0.5
        before = np.floor(hours).astype(np.int64)
        weight = (hours - before).astype(np.float32)[:, None]
        users: Floats = self.week[before % 168] * (1 - weight) + self.week[(before + 1) % 168] * weight
        return users


def lay_out(cells: int, rng: np.random.Generator) -> Layout:
    """Sites have three sectors, on one carrier or two. The last site takes the cells that are left."""
    site = np.repeat(np.arange(cells), rng.choice([3, 6], size=cells, p=[0.75, 0.25]))[:cells]
    sites = int(site[-1]) + 1
    sector = np.arange(cells) - np.searchsorted(site, site) + 1
    land_use = rng.choice(3, size=sites, p=_SHARE_OF_SITES)[site]

    def normal(spread: float, site_spread: float = 0.0) -> Floats:
        return (rng.normal(0, spread, cells) + rng.normal(0, site_spread, sites)[site]).astype(np.float32)

    peak = np.minimum(_PEAK_USERS[land_use] * np.exp(normal(0.7, 0.5)), 400).astype(np.float32)
    blend = 0.7 * np.eye(3)[land_use] + 0.3 * rng.dirichlet([0.4] * 3, cells)
    habits = np.exp(0.06 * rng.standard_normal((24, cells), dtype=np.float32))
    coverage = normal(0.9, 0.4) - 0.6 * (land_use == 2).astype(np.float32)
    site_ids = "S" + pl.Series(site + 1).cast(pl.String).str.zfill(max(4, len(str(sites))))
    return Layout(
        cell_ids=site_ids + "-" + pl.Series(sector).cast(pl.String),
        site_ids=site_ids,
        site=site,
        week=(_WEEKS.T @ blend.T).astype(np.float32) * np.tile(habits, (7, 1)) * peak,
        unrest=np.exp(normal(0.25)),
        appetite=np.exp(normal(0.18, 0.1)),
        chattiness=np.exp(normal(0.15)),
        mobility=np.exp(normal(0.5, 0.3)),
        fragility=np.exp(normal(0.6) - 0.5 * coverage),
        capacity=(60 + 1.1 * peak) * np.exp(normal(0.25)),
        cqi=np.clip(11.8 + 1.1 * coverage, 7, 14.2),
        rsrp=-94 + 4 * coverage + normal(3),
        noise_floor=-117 + normal(1.2, 1),
    )
