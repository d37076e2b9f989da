"""The cell profiles of a group, with all that is needed to fit more of them and to follow records against them."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from cellwatch_models.detector.profiles import LEAST_LEVEL, Network, Profiles, concatenate
from cellwatch_models.detector.profiling.cells import fit_profiles
from cellwatch_models.detector.profiling.cube import DAY, HOUR, Cube, cubes, median, recent, run_starts
from cellwatch_models.detector.profiling.network import fit_network
from cellwatch_models.detector.roles import LARGEST, ROOTED, Doubles, Floats, Integers, Roles
from cellwatch_models.detector.rows import Condition, Rows
from cellwatch_models.detector.tracking import memory
from cellwatch_models.detector.tracking.track import Tracked, track
from cellwatch_models.detector.tuning import Tuning

_MOST_THREADS = 4
"""Beyond this, the threads mostly wait for the interpreter."""


@dataclass(frozen=True)
class Baselines:
    roles: Roles
    network: Network
    profiles: Profiles
    """Of each cell, and last the one that new cells borrow."""
    period: int
    tuning: Tuning

    @classmethod
    def fit(cls, rows: Rows, roles: Roles, period: int, tuning: Tuning) -> "Baselines":
        """The shared parts only."""
        return cls(roles, *fit_network(rows, roles, period, tuning), period, tuning)

    @property
    def n_cells(self) -> int:
        return len(self.profiles.level) - 1

    @property
    def state_width(self) -> int:
        return memory.width(len(self.roles.form))

    def profiled(self, rows: Rows, n_cells: int) -> "Baselines":
        """For these cells. What one has too little history for, it borrows as a new cell does."""
        newcomer = self.profiles.take(np.full(n_cells + 1, -1))

        def fit(cube: Cube) -> None:
            own = fit_profiles(cube, self.roles, self.network, self.period, self.tuning).profiles
            known = np.isfinite(own.level)
            for name in Profiles._fields:
                mine, borrowed = getattr(own, name), getattr(newcomer, name)[cube.cells]
                by_kpi = name not in ("traffic_spread", "habit", "least_load")
                where = known if by_kpi else known.any(axis=1, keepdims=True)
                np.copyto(borrowed, mine, where=where.reshape(len(known), *(1,) * (mine.ndim - 2), -1))

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            list(pool.map(lambda make: fit(make()), cubes(recent(rows), self.period)))
        return replace(self, profiles=newcomer)

    def select(self, cells: Integers) -> "Baselines":
        return replace(self, profiles=self.profiles.take(np.append(np.arange(self.n_cells)[cells], -1)))

    def joined(self, others: "list[Baselines]") -> "Baselines":
        parts = [part.profiles.take(slice(-1)) for part in (self, *others)]
        return replace(self, profiles=concatenate([*parts, self.profiles.take(slice(-1, None))]))

    def initial_state(self, cells: Integers) -> Floats:
        return memory.initial(self.profiles, np.minimum(cells, self.n_cells), self.network.empty_share)

    def track(self, state: Floats, rows: Rows, explain: bool = False) -> Tracked:
        return track(state, rows, self.roles, self.network, self.profiles, self.period, self.tuning, explain)

    def accept(self, state: Floats, rows: Rows) -> None:
        """Move the levels of the KPIs that are off in these rows, so that the rows become usual."""
        starts = run_starts(rows.cells)
        cells, rooted = rows.cells[starts], self.roles.form == ROOTED
        # Other KPIs are expected given the traffic, so they settle once it has.
        for movable in (self.roles.demand, ~self.roles.demand):
            kept = state[cells]
            seen = self.track(state, rows, explain=True)
            state[cells] = kept
            for cell, part in zip(cells, np.split(np.arange(len(rows)), starts[1:]), strict=True):
                level = memory.parts(state[cell], len(rooted)).level
                part = part[seen.condition[part] == Condition.SERVING]
                if len(part):
                    value, expected, low, high = (
                        median(a[part].T) for a in (rows.values, seen.expected, seen.low, seen.high)
                    )
                    off = movable & (np.abs(value - expected) > (high - low) / 4)
                    level[off] = _levels_for(value, expected, level, self.roles)[off]
        for cell, part in zip(cells, np.split(np.arange(len(rows)), starts[1:]), strict=True):
            lost = np.isin(seen.condition[part], (Condition.OUTAGE, Condition.SLEEPING))
            memory.start_afresh(
                memory.parts(state[cell], len(rooted)), rows.local_times[part][lost] // HOUR % 24, lost[-1]
            )

    def held_out(self, rows: Rows, folds: int) -> Tracked:
        """Track each day against profiles that were fitted without it, as tomorrow will be."""
        n_cells = int(rows.cells[-1]) + 1
        days, day = np.unique(rows.local_times // DAY, return_inverse=True)
        folds = min(folds, len(days))
        without = [self.profiled(rows.take(day % folds != fold), n_cells) for fold in range(folds)]
        state, last = without[0].initial_state(np.arange(n_cells)), without[0]
        level, rooted = memory.parts(state.T, len(self.roles.form)).level.T, self.roles.form == ROOTED
        order = np.argsort(day, kind="stable")
        parts = []
        for index, which in enumerate(np.split(order, np.cumsum(np.bincount(day))[:-1])):
            now = without[index % folds]
            # A shape goes with the level it was fitted at, so only what the state has added to that is carried on.
            old, new = last.profiles.level[:-1], now.profiles.level[:-1]
            np.copyto(
                level,
                level + (new - old) * np.where(rooted, level / np.where(rooted, old, 1), 1),
                where=np.isfinite(old + new),
            )
            parts.append(now.track(state, rows.take(which)))
            last = now
        back = np.argsort(order)
        return Tracked._make(
            np.concatenate(arrays)[back] if len(arrays[0]) else arrays[0] for arrays in zip(*parts, strict=True)
        )


def _levels_for(value: Floats, expected: Floats, level: Floats, roles: Roles) -> Doubles:
    least = LEAST_LEVEL * roles.least
    scaled = np.maximum(level * np.clip(value, 0, LARGEST).astype(np.float64) / np.maximum(expected, least), least)
    # A count of failures has its level as a share of its attempts.
    attempts = np.where(roles.per_attempt, np.maximum(value[roles.attempts], 1), 1)
    return np.where(roles.form == ROOTED, scaled, level + roles.unit * (value - expected) / attempts)
