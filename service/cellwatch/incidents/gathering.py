"""Cells that fail together are one problem: a site's, a region's or the network's."""

from collections import Counter
from dataclasses import replace

from cellwatch.config.incidents import IncidentPolicy
from cellwatch.incidents import case as machine
from cellwatch.incidents.case import Case, Cost, Key, Scope
from cellwatch.incidents.findings import Period
from cellwatch.incidents.incident import Kind, Resolution
from cellwatch.incidents.roster import Place, Roster

_TOGETHER = 6 * 3600
"""Problems that began further apart than this are not one event, unless they have taken one site's cells down."""
_SPREADING = 2 * 3600
"""For this long, an area that is down takes in any cell that fails. After that only its own sites' cells."""
_WIDTH = {Scope.CELL: 0, Scope.SITE: 1, Scope.REGION: 2, Scope.NETWORK: 3}


def gather(
    cases: dict[Key, Case], before: dict[Key, Case], period: Period, roster: Roster, policy: IncidentPolicy
) -> None:
    """Put cells' cases under wider ones, widest first, and bring those up to date."""
    bad = [key for key, case in cases.items() if key.scope is Scope.CELL and case.is_open and not case.quiet]
    if len(bad) > 1 or any(key.scope is not Scope.CELL for key in cases):
        gathering = _Gathering(cases, period, roster, policy, bad)
        for scope in (Scope.NETWORK, Scope.REGION, Scope.SITE):
            gathering.recruit(scope)
        gathering.sum_up(before)


class _Gathering:
    def __init__(
        self, cases: dict[Key, Case], period: Period, roster: Roster, policy: IncidentPolicy, bad: list[Key]
    ) -> None:
        self._cases, self._period, self._roster, self._policy = cases, period, roster, policy
        self._places = {key: roster.place(key.subject) for key in bad}
        self._absorbed_by: dict[Key, Key] = {}

    def recruit(self, scope: Scope) -> None:
        pools: dict[Key, list[Case]] = {}
        for key, place in self._places.items():
            case = self._cases[key]
            subject = {Scope.NETWORK: "", Scope.REGION: place.region, Scope.SITE: place.site}[scope]
            is_free = case.parent is None or _WIDTH[case.parent.scope] < _WIDTH[scope]
            is_recent = self._period.timestamp - case.worsened <= _TOGETHER or (case.down and scope is Scope.SITE)
            if subject is not None and is_free and is_recent:
                pools.setdefault(Key(scope, subject), []).append(case)
        for key, pool in pools.items():
            for member in self._joiners(key, pool):
                if member.parent:
                    self._absorbed_by[member.parent] = key
                self._cases[member.key] = replace(member, parent=key)

    def sum_up(self, before: dict[Key, Case]) -> None:
        members: dict[Key, list[Case]] = {}
        for case in self._cases.values():
            if case.parent and case.key.scope is Scope.CELL:
                members.setdefault(case.parent, []).append(case)
        wider = [key for key in self._cases if key.scope in (Scope.SITE, Scope.REGION, Scope.NETWORK)]
        for key in dict.fromkeys([*wider, *members]):
            if key in members:
                self._cases[key] = self._summed(key, members[key], before)
            elif self._cases[key].is_open:
                merged = machine.closed(self._cases[key], Resolution.MERGED, self._period)
                self._cases[key] = replace(merged, parent=self._absorbed_by.get(key))

    def _joiners(self, key: Key, pool: list[Case]) -> list[Case]:
        wider = self._cases.get(key)
        is_open = wider is not None and wider.is_open
        if key.scope is Scope.SITE:
            return pool if is_open or self._fills_site(key, len(pool)) else []

        # An outage must not hide among the odd traffic of a holiday.
        degraded = [case for case in pool if not case.down]
        down = [case for case in pool if case.down]
        if self._fills_area(key, down) or (3 * len(down) >= len(pool) and self._fills_area(key, pool)):
            return pool
        if self._fills_area(key, degraded):
            return degraded
        if wider is None or not is_open:
            return []
        if wider.down and self._period.timestamp - wider.worsened <= _SPREADING:
            return pool
        if not wider.down and 2 * wider.affected >= self._policy.area_share * wider.out_of:
            return degraded
        sites = {self._site(cell, self._roster.place(cell)) for cell in wider.cells}
        candidates = pool if wider.down else degraded
        return [case for case in candidates if self._site(case.key.subject, self._places[case.key]) in sites]

    def _fills_site(self, site: Key, cells: int) -> bool:
        return cells >= 2 and cells > self._policy.site_share * self._roster.size(site)

    def _fills_area(self, area: Key, pool: list[Case]) -> bool:
        places = {case.key.subject: self._places[case.key] for case in pool}
        if area.scope is Scope.NETWORK and (regions := Counter(p.region for p in places.values() if p.region)):
            # What one region accounts for is that region's incident.
            main = regions.most_common(1)[0][0]
            places = {cell: place for cell, place in places.items() if place.region != main}
        if len(places) < max(2, self._policy.area_share * self._roster.size(area)):
            return False
        sites = Counter(self._site(cell, place) for cell, place in places.items())
        if len(sites) >= self._policy.area_sites:
            return True
        # A network of a few sites is an area when every one of them is stricken.
        everywhere = area.scope is Scope.NETWORK and len(sites) == len(self._roster.site_rows()) >= 2
        return everywhere and all(self._fills_site(site, cells) for site, cells in sites.items())

    def _summed(self, key: Key, members: list[Case], before: dict[Key, Case]) -> Case:
        active = [member for member in members if member.is_open]
        case = self._cases.get(key) or self._opened(key, members)
        if active:
            case = machine.persisting(case, max(member.last_bad for member in active))
        else:
            last = max(members, key=lambda member: member.ended or self._period)
            case = machine.closed(case, last.resolution or Resolution.RECOVERED, last.ended or self._period)
            # It can be reopened for exactly as long as one of its cells can.
            case = replace(case, quiet=machine.FLAPPING_QUIET_PERIODS + machine.REOPEN_PERIODS)

        cost = Cost()
        for member in members:
            counted = before.get(member.key)
            cost = cost.plus(member.cost).plus(counted.cost if counted and counted.parent == key else Cost(), -1)
        down = [member for member in active if member.down]
        is_down = bool(down) and (key.scope is Scope.SITE or 3 * len(down) >= len(active))
        # One silent cell is often a lost file. Several together are a lost site.
        cut_off = sum(member.kind is Kind.SILENT for member in down) >= 2
        findings = [finding for finding in (case.worst, *(member.worst for member in members)) if finding]
        return replace(
            case,
            critical=case.critical or cut_off or any(member.critical for member in members),
            down=case.down or is_down,
            worsened=self._period.timestamp if is_down and not case.down else case.worsened,
            worst=max(findings, key=lambda finding: ((finding.size or 0) * finding.harm, finding.score)),
            cost=case.cost.plus(cost),
            users_lost=max(case.users_lost, sum(member.users_lost_now for member in members)),
            cells=case.cells.union(member.key.subject for member in members),
            affected=len(active),
            out_of=self._roster.size(key),
        )

    def _opened(self, key: Key, members: list[Case]) -> Case:
        middle = sorted((member.started for member in members), key=lambda start: start.timestamp)[len(members) // 2]
        case = machine.opened(key, Kind.SITE if key.scope is Scope.SITE else Kind.AREA, middle)
        return replace(case, worsened=self._period.timestamp)

    @staticmethod
    def _site(cell: str, place: Place) -> Key:
        """A cell with no known site is a site of its own."""
        return Key(Scope.SITE, place.site) if place.site else Key(Scope.CELL, cell)
