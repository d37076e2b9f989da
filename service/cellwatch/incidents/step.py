"""One period of one group: the situation before it, and its facts, give the situation after it."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from cellwatch.config.incidents import IncidentPolicy
from cellwatch.incidents import case as machine
from cellwatch.incidents.attendance import Attendance
from cellwatch.incidents.case import Case, Key, Scope
from cellwatch.incidents.facts import Facts
from cellwatch.incidents.findings import Finding, Period
from cellwatch.incidents.gathering import gather
from cellwatch.incidents.incident import Kind, Resolution
from cellwatch.incidents.roster import USUAL, Roster

FEED = Key(Scope.FEED, "")
_SILENCE = Finding(Kind.SILENT)
_VISIBLE_GAIN = 0.15
"""Siblings have taken over only if they carry this much more than expected, which chance seldom gives."""


@dataclass(frozen=True, slots=True)
class Situation:
    period: Period | None = None
    attendance: Attendance = field(default_factory=Attendance.empty)
    cases: dict[Key, Case] = field(default_factory=dict)
    finished: tuple[Case, ...] = ()
    """The cases that became final in this period."""


class Step:
    def __init__(self, before: Situation, facts: Facts, roster: Roster, length: int, policy: IncidentPolicy) -> None:
        self._before, self._facts, self._roster, self._length, self._policy = before, facts, roster, length, policy
        self._period = facts.period
        self._habit = roster.habit_at(facts.period)
        self._attendance = before.attendance.sized(len(roster)).after(facts, self._habit)
        self._cases = dict(before.cases)

    def situation(self) -> Situation:
        if self._cases or self._facts.findings or self._attendance.missed.any():
            retired = self._attendance.retired(self._period.timestamp, self._policy.retire_days)
            silent = self._follow_feed(retired)
            self._follow_cells(dict.fromkeys(silent, _SILENCE) | self._unexplained_findings(), retired)
            gather(self._cases, self._before.cases, self._period, self._roster, self._policy)
        parents = {case.parent for case in self._cases.values() if not case.is_final}
        finished = tuple(case for key, case in self._cases.items() if case.is_final and key not in parents)
        for case in finished:
            del self._cases[case.key]
        return Situation(self._period, self._attendance, self._cases, finished)

    def _follow_feed(self, retired: NDArray[np.bool_]) -> list[int]:
        """Open or close the feed's case, and return the silent cells that it does not account for."""
        attendance, feed = self._attendance, self._cases.get(FEED)
        nobody = not len(self._facts.reports)
        expected = (self._habit > USUAL) & (nobody | ~retired)
        missing = expected & (attendance.missed > 0)
        silent = missing & attendance.silent(self._policy.silent_periods)
        quorum = max(self._policy.feed_share * expected.sum(), 1 if nobody else 2)
        if missing.sum() < quorum:
            if feed and not nobody:
                if feed.is_open and (attendance.missed[retired] > 0).sum() >= quorum:
                    feed = machine.closed(feed, Resolution.RETIRED, self._period)
                if feed.is_open:
                    # Cells come back one by one after a gap: each gets its full allowance again.
                    self._attendance, silent = attendance.forgiven(~retired), np.zeros_like(silent)
                self._cases[FEED] = machine.quietened(feed, self._period)
            return np.flatnonzero(silent).tolist()

        if silent.sum() >= quorum:
            first = self._absent_since(int(np.sort(attendance.absent_since[silent])[int(np.ceil(quorum)) - 1]))
            feed = machine.persisting(feed or machine.opened(FEED, Kind.FEED, first), self._period)
            cells = feed.cells.union(self._roster.index.names(np.flatnonzero(silent)))
            counts = {"affected": int(silent.sum()), "out_of": int(expected.sum())}
            self._cases[FEED] = replace(feed, critical=True, down=True, cells=cells, **counts)  # type: ignore[arg-type]
        return []

    def _unexplained_findings(self) -> dict[int, Finding]:
        """A surge beside a cell that is down is that cell's traffic, and no second problem."""
        findings = self._facts.findings
        if not any(finding.surge for finding in findings.values()):
            return findings
        sites = {row: self._roster.place(self._name(row)).site for row in findings}
        stricken = {sites[row] for row, finding in findings.items() if finding.kind is not Kind.ANOMALY} - {None}
        return {row: finding for row, finding in findings.items() if not (finding.surge and sites[row] in stricken)}

    def _follow_cells(self, findings: dict[int, Finding], retired: NDArray[np.bool_]) -> None:
        followed = (self._roster.index.row(key.subject) for key in self._cases if key.scope is Scope.CELL)
        rows = sorted(findings.keys() | {row for row in followed if row is not None})
        reports = {report[0]: report for report in self._facts.reports_of(rows).tolist()}
        for row in rows:
            key = Key(Scope.CELL, self._name(row))
            case = self._cases.get(key)
            _, _, lingering, rebaselined, load, _ = reports.get(row, (row, 0, False, False, None, None))
            if rebaselined or row in self._facts.accepted:
                case = case and machine.closed(case, Resolution.REBASELINED, self._period)
            elif row in findings:
                case = self._found(key, case, row, findings[row])
            elif case and not case.is_open:
                case = machine.quietened(case, self._period)
            elif case and retired[row]:
                case = machine.closed(case, Resolution.RETIRED, self._period)
            elif case and row in reports:
                # No traffic at an hour when little is expected does not show that a sleeping cell has woken.
                unproven = (lingering and case.kind is not Kind.SILENT) or (case.kind is Kind.SLEEPING and load == 0)
                case = machine.lingering(case) if unproven else machine.quietened(case, self._period)
            if case:
                self._cases[key] = case

    def _found(self, key: Key, case: Case | None, row: int, finding: Finding) -> Case:
        if case is None:
            silent = finding.kind is Kind.SILENT
            start = self._absent_since(int(self._attendance.absent_since[row])) if silent else self._period
            case = machine.opened(key, finding.kind, start)
        place = self._roster.place(key.subject)
        taken_over = self._siblings_gain(place.site) if finding.kind is Kind.SLEEPING and place.site else 0.0
        matters = self._matters(finding, place.priority)
        return machine.found(case, finding, self._period, self._length / 3600, matters=matters, taken_over=taken_over)

    def _matters(self, finding: Finding, priority: float) -> bool:
        """Whether enough users are hurt for a page. Where that cannot be known, it is assumed."""
        if finding.size is None or finding.limit:
            return priority > 0
        busy = (finding.users or 0) * priority >= self._policy.critical_users
        return finding.harm > 0 and (busy or finding.size * priority >= self._policy.critical_size)

    def _siblings_gain(self, site: str) -> float:
        reports = self._facts.reports_of(self._roster.site_rows()[site])
        serving = reports[(reports["load"] > 0) & (reports["expected_load"] >= 0)]
        load, expected = float(serving["load"].sum()), float(serving["expected_load"].sum())
        return load - expected if load > expected * (1 + _VISIBLE_GAIN) else 0.0

    def _absent_since(self, minute: int) -> Period:
        return Period(minute * 60 + self._period.timestamp % 60, self._period.utc_offset)

    def _name(self, row: int) -> str:
        return self._roster.index.ids[row] or ""
