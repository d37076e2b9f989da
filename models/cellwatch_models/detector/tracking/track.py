"""Takes each cell's records in order: judges one against the profile, and then learns from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector.compiling import entry_point, plain
from cellwatch_models.detector.profiles import Network, Profiles
from cellwatch_models.detector.profiling.cube import DAY, EPOCH_WEEKDAY, HOUR
from cellwatch_models.detector.roles import Doubles, Flags, Floats, Integers, Roles
from cellwatch_models.detector.rows import Rows
from cellwatch_models.detector.tracking import learning, residuals
from cellwatch_models.detector.tracking.conditions import PLANNED, RESTING, SERVING, diagnose, set_aside
from cellwatch_models.detector.tracking.directions import N_TESTS, test_directions
from cellwatch_models.detector.tracking.explanation import apportion, usual_ranges
from cellwatch_models.detector.tracking.memory import (
    CHANGE_HOURS,
    HOURS_SEEN,
    LAST_DAY,
    LAST_SECOND,
    SETTLED,
    compiled_parts,
)
from cellwatch_models.detector.tracking.residuals import Moment, Work
from cellwatch_models.detector.tuning import Tuning
from cellwatch_models.source_digest import source_digest


class Tracked(NamedTuple):
    """For each row. The last five are empty unless an explanation was asked for."""

    residuals: Floats
    """(n, p + 1): each KPI's given the common traffic, and then the common traffic's."""
    tests: Floats
    """(n, N_TESTS)"""
    gap: Floats
    """Hours since the cell's last record."""
    condition: NDArray[np.uint8]
    learning: Flags
    rebaselined: Flags
    top_kpi: NDArray[np.int16]
    blame: Floats
    expected: Floats
    low: Floats
    high: Floats


def track(
    state: Floats,
    rows: Rows,
    roles: Roles,
    network: Network,
    profiles: Profiles,
    period: int,
    tuning: Tuning,
    explain: bool,
) -> Tracked:
    n, p = rows.values.shape
    told = n if explain else 0
    is_learning, rebaselined = np.empty((2, n), np.bool_)
    blame, expected, low, high = np.empty((4, told, p), np.float32)
    out = Tracked(
        np.empty((n, p + 1), np.float32), np.empty((n, N_TESTS), np.float32), np.empty(n, np.float32),
        np.empty(n, np.uint8), is_learning, rebaselined, np.empty(told, np.int16), blame, expected, low, high,
    )  # fmt: skip
    cells, times, local_times = (plain(array, np.int64) for array in (rows.cells, rows.times, rows.local_times))
    values, work = plain(rows.values, np.float32), np.zeros((len(Work._fields), p + 1))
    _track_rows(state, cells, times, local_times, values, roles, network, profiles, period / HOUR, tuning, work, out)
    return out


def _compile(digest: int) -> Callable[..., None]:
    @entry_point
    def track_rows(
        state: Floats, cells: Integers, times: Integers, local_times: Integers, values: Floats,
        roles: Roles, network: Network, profiles: Profiles, hours: float, tuning: Tuning, space: Doubles, out: Tracked,
    ) -> None:  # fmt: skip
        assert digest
        p = values.shape[1]
        work = Work(space[0], space[1], space[2], space[3], space[4], space[5], space[6], space[7])
        for i in range(len(cells)):
            memory = compiled_parts(state[cells[i]], p)
            scalars = memory.scalars
            gap = (times[i] - (int(scalars[LAST_DAY]) * DAY + int(scalars[LAST_SECOND]))) / HOUR
            scalars[LAST_DAY], scalars[LAST_SECOND] = times[i] // DAY, times[i] % DAY
            second, weekend = local_times[i] % DAY, network.weekend[(local_times[i] // DAY + EPOCH_WEEKDAY) % 7]
            at = Moment(
                min(cells[i], len(profiles.level) - 1),
                second * profiles.shape.shape[1] // DAY,
                second // HOUR,
                int(weekend),
                hours,
                max(gap, hours),
            )
            is_learning = scalars[HOURS_SEEN] < network.hours_to_learn
            unsettled = False
            for j in range(p):
                unsettled |= memory.seen[j] < SETTLED

            residuals.read(values[i], roles, work)
            # A second time, if the day turns out to be of the type that the calendar says.
            while True:
                residuals.expect(at, profiles, memory, roles, work)
                if unsettled:
                    learning.meet(memory, roles, work)
                residuals.compare(memory.level, roles, work)
                traffic, load, expected_load, weight = residuals.common_traffic(at, profiles, network, memory, work)
                if not residuals.weigh_day_type(at, traffic, profiles, network, memory, tuning):
                    break
            residuals.count_attempts(load, memory, roles, work)
            residuals.standardise(at, traffic, load, weight, profiles, network, memory, roles, tuning, work)
            condition = diagnose(at, values[i], load, expected_load, is_learning, profiles, memory, roles, work)
            if len(out.top_kpi):
                usual_ranges(at, traffic, profiles, memory, roles, work, out.expected[i], out.low[i], out.high[i])
            if unsettled and condition == SERVING:
                scalars[HOURS_SEEN] += hours
                learning.learn_unsettled(at, traffic, is_learning, network, memory, roles, work)
            set_aside(condition, load, expected_load, roles, work)
            residuals.temper(load, memory, roles, tuning, work, out.residuals[i])
            test_directions(at, profiles, network, roles, tuning, work, out.tests[i])
            if len(out.top_kpi):
                out.top_kpi[i] = apportion(condition, network, memory, roles, work, out.blame[i])

            rebaselined = False
            if not is_learning and condition != PLANNED and condition != RESTING:
                trip = tuning.change_trip * (0.5 if scalars[CHANGE_HOURS] else 1.0)
                changed = learning.measure_change(at, memory, roles, work) > trip or condition != SERVING
                if not changed:
                    learning.follow(at, traffic, profiles, memory, roles, tuning, work)
                rebaselined = learning.track_change(at, changed, memory, roles, network, work)
            out.gap[i], out.learning[i], out.rebaselined[i] = at.gap, is_learning, rebaselined
            out.condition[i] = SERVING if condition == RESTING else condition

    return track_rows


_track_rows = _compile(source_digest())
