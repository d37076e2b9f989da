"""Findings in, incidents out, for every group."""

from dataclasses import replace

import numpy as np

from cellwatch.config.incidents import IncidentPolicy
from cellwatch.incidents import case as machine
from cellwatch.incidents.describe import describe
from cellwatch.incidents.findings import Findings, Period
from cellwatch.incidents.incident import Incident, Resolution
from cellwatch.incidents.ledger import Ledger
from cellwatch.incidents.roster import Lineup, Place, Roster
from cellwatch.incidents.watch import Watch


class Correlator:
    def __init__(self, policy: IncidentPolicy, places: dict[str, Place]) -> None:
        self.policy, self.places = policy, places
        self.groups: dict[str, tuple[Watch, Ledger]] = {}
        self._touched: set[str] = set()
        self._farewells: list[Incident] = []

    def adopt(self, lineups: list[Lineup]) -> None:
        """Follow a new model's groups. One that was only renamed keeps its clock and its incidents."""
        self._farewells += self.changes()
        orphans = {name: group for name, group in self.groups.items() if all(x.info.name != name for x in lineups)}
        self.groups = {name: group for name, group in self.groups.items() if name not in orphans}
        for lineup in lineups:
            name, cell_ids = lineup.info.name, lineup.cells["cell_id"].to_list()
            if name not in self.groups:
                shared = {old: (watch.roster.index.rows(cell_ids) >= 0).sum() for old, (watch, _) in orphans.items()}
                heir = max(shared, key=shared.__getitem__, default=None)
                fresh = Watch(lineup.info, Roster(self.places), self.policy), Ledger()
                self.groups[name] = orphans.pop(heir) if heir and shared[heir] else fresh
            watch = self.groups[name][0]
            watch.info = lineup.info
            watch.roster.adopt(lineup)
        for lineup in lineups:
            for name, (watch, _) in self.groups.items():
                if name != lineup.info.name:
                    self._release(watch, lineup.cells["cell_id"].to_list())
        for watch, ledger in orphans.values():
            for entry in ledger.entries:
                retired = machine.closed(entry.case, Resolution.RETIRED, watch.clock or entry.case.last_bad)
                self._farewells.append(describe(replace(entry, case=retired), watch.info, watch.roster))

    def observe(self, parts: list[Findings], now: float) -> int:
        """Take in one batch's findings from every shard, and return how many records were too late to count."""
        late = 0
        for name in dict.fromkeys(part.group for part in parts):
            if name in self.groups:
                watch = self.groups[name][0]
                late += watch.observe(Findings.joined([part for part in parts if part.group == name]), now)
                watch.catch_up()
                self._touched.add(name)
        return late

    def is_due(self, now: float, awake_since: float) -> bool:
        """Whether `tick` would change anything."""
        return any(watch.is_overdue(now) or watch.is_stalling(now, awake_since) for watch, _ in self.groups.values())

    def tick(self, now: float, awake_since: float) -> None:
        for name, (watch, _) in self.groups.items():
            if watch.is_overdue(now):
                watch.decide()
            if watch.is_stalling(now, awake_since):
                watch.open_stall()
            self._touched.add(name)

    def finish(self) -> None:
        """No more records will come."""
        for name, (watch, _) in self.groups.items():
            watch.decide()
            self._touched.add(name)

    def accept(self, cell_ids: list[str]) -> None:
        for name, (watch, _) in self.groups.items():
            watch.accept(cell_ids)
            self._touched.add(name)

    def changes(self) -> list[Incident]:
        """The incidents that are new or different since the last call."""
        incidents, self._farewells = self._farewells, []
        for name in sorted(self._touched):
            watch, ledger = self.groups[name]
            entries = ledger.update(name, *watch.take_cases(), watch.info.period)
            incidents += [describe(entry, watch.info, watch.roster) for entry in entries]
        self._touched.clear()
        return incidents

    def shown(self) -> list[Incident]:
        """The incidents that may still change, as `changes` last gave them."""
        groups = self.groups.values()
        return [describe(entry, watch.info, watch.roster) for watch, ledger in groups for entry in ledger.entries]

    def clock(self, group: str | None) -> Period | None:
        return self.groups[group][0].clock if group in self.groups else None

    def place(self, group: str | None, cell: str) -> Place:
        return self.groups[group][0].roster.place(cell) if group in self.groups else self.places.get(cell, Place())

    @staticmethod
    def _release(watch: Watch, cell_ids: list[str]) -> None:
        """Stop expecting cells that now belong to another group."""
        rows = watch.roster.index.rows(cell_ids)
        rows = np.compress(rows >= 0, rows)
        watch.roster.habit[rows], watch.roster.regular[rows] = 0, False
        watch.accept(watch.roster.index.names(rows))
