"""One group through time: its clock, the periods that may still be amended, and the cases they give."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from cellwatch.config.incidents import IncidentPolicy
from cellwatch.incidents import case as machine
from cellwatch.incidents.case import FEED, Case
from cellwatch.incidents.clock import is_skipped_hour, reaches
from cellwatch.incidents.facts import Facts
from cellwatch.incidents.findings import Findings, Period
from cellwatch.incidents.incident import Kind, Resolution
from cellwatch.incidents.roster import USUAL, GroupInfo, Roster
from cellwatch.incidents.step import Situation, Step

_PERIODS_AHEAD = 2048
"""The most periods kept beyond the clock. A day of one-minute periods fits."""
_DAY = 86_400


class Watch:
    """Cases are a fold over the periods in order. A late record rewinds the fold to its period.

    So the cases depend on the records, and not on the order or the batches in which they came.
    """

    def __init__(self, info: GroupInfo, roster: Roster, policy: IncidentPolicy) -> None:
        self.info, self.roster, self._policy = info, roster, policy
        self.clock: Period | None = None
        self.moved_at = 0.0
        """When the clock last moved, by the wall clock."""
        self.amended_at = 0.0
        """When records last came for a period already reached, as they do for an hour when the clocks go back."""
        self.decided: int | None = None
        self.facts: dict[int, Facts] = {}
        self.settled = Situation()
        """After the last period that can no longer be amended."""
        self.stall: Case | None = None
        self._window: list[tuple[Period, Situation]] = []
        self._final: list[Case] = []

    def observe(self, findings: Findings, now: float) -> int:
        """Take in findings, and return how many of their records were too late to count."""
        rows = self.roster.enrol(findings.cell_ids)
        self.roster.move(findings.sites)
        reports = findings.reports.copy()
        reports["cell"] = cells = rows[reports["cell"]]
        places = [place for place, _ in findings.found]
        late = 0
        for period, start, end in zip(findings.periods, [0, *findings.ends], findings.ends, strict=False):
            if self.clock and period.timestamp < self._oldest_open(self.clock):
                late += end - start
                continue
            found = findings.found[bisect_left(places, start) : bisect_left(places, end)]
            facts = self.facts.get(period.timestamp) or self.facts.setdefault(period.timestamp, Facts(period, now))
            facts.add(reports[start:end], {int(cells[place]): finding for place, finding in found})
            np.maximum.at(self.roster.last_report, cells[start:end], period.timestamp)
            if self.clock and period.timestamp <= self.clock.timestamp:
                self.roster.heard[cells[start:end]] = True
                self.amended_at = now
                self._rewind(period.timestamp)
            else:
                self._try_to_reach(facts, now)
        for time in sorted(self.facts)[self._policy.lateness + _PERIODS_AHEAD :]:
            del self.facts[time]
        return late

    def catch_up(self) -> None:
        """Fold what has been decided, and decide the clock's period if it is complete."""
        self._fold()
        if self.clock and self.decided != self.clock.timestamp and self._is_complete(self.clock):
            self.decide()

    def decide(self) -> None:
        if self.clock:
            self.decided = self.clock.timestamp
            self._fold()

    def is_overdue(self, now: float) -> bool:
        if self.clock is None or self.decided == self.clock.timestamp:
            return False
        return now - self.facts[self.clock.timestamp].first_arrival >= self._policy.decide_seconds

    def is_stalling(self, now: float, awake_since: float) -> bool:
        """Nothing has moved the clock for too long. Time during which the service was down does not count."""
        patience = self._policy.stall_seconds or self._policy.silent_periods * self.info.period + 300
        if self.clock is None or self.stall or now - max(self.moved_at, self.amended_at, awake_since) < patience:
            return False
        feed = self._head.cases.get(FEED)
        due = self.clock.shifted(max(self.info.period, int(now - self.moved_at - patience)))
        return not (feed and feed.is_open) and bool((self.roster.habit_at(due) > USUAL).any())

    def open_stall(self) -> None:
        if self.clock:
            cells = frozenset(self.roster.index.names(np.flatnonzero(self._established())))
            stall = machine.opened(FEED, Kind.FEED, self.clock.shifted(self.info.period))
            self.stall = stall._replace(critical=True, down=True, cells=cells, affected=len(cells), out_of=len(cells))

    def accept(self, cell_ids: list[str]) -> None:
        """Close these cells' cases as rebaselined."""
        rows = self.roster.index.rows(cell_ids)
        if self.clock and (rows >= 0).any():
            self.facts[self.clock.timestamp].accepted.update(rows[rows >= 0].tolist())
            self._rewind(self.clock.timestamp)
            self.decide()

    def take_cases(self) -> tuple[list[Case], list[Case]]:
        """The cases that can no longer change, each given once, and the cases that still can."""
        final, self._final = self._final, []
        recent = [case for _, situation in self._window for case in situation.finished]
        return final, [*recent, *self._head.cases.values(), *filter(None, [self.stall])]

    @property
    def cells_reporting(self) -> int:
        """In the latest decided period."""
        facts = self.facts.get(self._head.period.timestamp) if self._head.period else None
        return len(facts.reports) if facts else 0

    @property
    def _head(self) -> Situation:
        return self._window[-1][1] if self._window else self.settled

    def _oldest_open(self, clock: Period) -> int:
        return clock.timestamp - self._policy.lateness * self.info.period

    def _established(self) -> NDArray[np.bool_]:
        if self.clock is None:
            return self.roster.trained
        established = self.roster.heard & self.roster.regular
        return established & (self.roster.last_report > self.clock.timestamp - self._policy.retire_days * _DAY)

    def _try_to_reach(self, facts: Facts, now: float) -> None:
        while reaches(
            facts.period.timestamp,
            clock=self.clock.timestamp if self.clock else self.info.trained_until,
            started=self.clock is not None,
            facts=self.facts,
            established=self._established(),
            length=self.info.period,
            lateness=self._policy.lateness,
        ):
            self._move_to(facts, now)
            if (following := self.facts.get(facts.period.timestamp + self.info.period)) is None:
                return
            facts = following

    def _move_to(self, facts: Facts, now: float) -> None:
        time = facts.period.timestamp
        if self.clock is None:
            # The fold starts here, and not at some stray record from long ago.
            oldest = self._oldest_open(facts.period)
            self.facts = {other: kept for other, kept in self.facts.items() if other >= oldest}
        elif time // _DAY != self.clock.timestamp // _DAY:
            self._forget_the_gone(self.clock.timestamp)
        # A stray record that came long before its time must not cut short the wait for the rest.
        facts.first_arrival = max(facts.first_arrival, self.moved_at)
        waited, self.moved_at = now - self.moved_at, now
        self.clock, self.decided = facts.period, time - 1
        self.roster.heard[facts.cells] = True
        self._fold()
        if stall := self.stall:
            self.stall = None
            if FEED not in self._head.cases:
                resumed = stall.started.shifted(int(waited) // self.info.period * self.info.period)
                self._final.append(machine.closed(stall, Resolution.RECOVERED, resumed))

    def _rewind(self, time: int) -> None:
        while self._window and self._window[-1][0].timestamp >= time:
            self._window.pop()

    def _fold(self) -> None:
        if self.clock is None or self.decided is None:
            return
        while (facts := self._next_facts()) and facts.period.timestamp <= self.decided:
            step = Step(self._head, facts, self.roster, self.info.period, self._policy)
            self._window.append((facts.period, step.situation()))
            while self._window and self._window[0][0].timestamp < self._oldest_open(self.clock):
                period, self.settled = self._window.pop(0)
                self._final += self.settled.finished
                if gone := self.facts.pop(period.timestamp, None):
                    self.roster.learn_habit(gone.cells, period, self.info.period)

    def _next_facts(self) -> Facts | None:
        """The period after the last one folded, which is empty if nobody sent it."""
        last, length = self._head.period, self.info.period
        if last and (facts := self.facts.get(last.timestamp + length)):
            return facts
        upcoming = min((time for time in self.facts if last is None or time > last.timestamp), default=None)
        if upcoming is None:
            return None
        if last is None or upcoming < last.timestamp + 2 * length or is_skipped_hour(last.shifted(length), upcoming):
            return self.facts[upcoming]
        # Once a gap is an incident, or if nobody is ever expected, more of it changes nothing until near its end.
        feed = self._head.cases.get(FEED)
        is_idle = (feed and feed.is_open) or not (self.roster.habit > USUAL).any()
        to_skip = (upcoming - last.timestamp) // length - self._policy.lateness - 1 if is_idle else 1
        return Facts(last.shifted(length * max(1, to_skip)))

    def _is_complete(self, period: Period) -> bool:
        """Every cell that is expected has sent as many KPIs as it did last time."""
        facts, attendance = self.facts[period.timestamp], self._head.attendance.sized(len(self.roster))
        expected = self.roster.habit_at(period) > USUAL
        if FEED not in self._head.cases:
            expected &= attendance.missed == 0
        usual = attendance.kpis_sent[facts.cells]
        short = facts.reports["kpis_sent"] < np.where(usual > 0, np.minimum(usual, self.info.kpis), self.info.kpis)
        expected[facts.cells] = short
        return not expected.any()

    def _forget_the_gone(self, now: int) -> None:
        long_ago = now - 2 * self._policy.retire_days * _DAY
        gone = np.flatnonzero(~self.roster.trained & (self.roster.last_report < long_ago))
        gone = gone[[self.roster.index.ids[row] is not None for row in gone]]
        if len(gone):
            self.roster.remove(gone)
