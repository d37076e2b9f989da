"""One receiver's cases and account, held in memory and committed together with its outbox offset."""

import heapq
from collections.abc import Callable
from datetime import datetime

from cellwatch.config.receivers import Receiver
from cellwatch.notify import ledger
from cellwatch.notify.case import Case, Message
from cellwatch.store.incidents import documents
from cellwatch.store.interface import Advance, Document, Partition, StaleOffsetError, Writes


class Book:
    """After a commit that raised, memory and store may differ: open the book again."""

    def __init__(
        self, control: Partition, receiver: Receiver, now: datetime, holds_lease: Callable[[], bool] = lambda: True
    ) -> None:
        self._control, self._holds_lease = control, holds_lease
        self._name = name = receiver.name
        # Read first, so that a commit by another process while the rest is loading fails ours.
        self.offset = self._committed = control.offset(ledger.reader(name))
        self.account = ledger.accounts(control).get(name) or ledger.Account(name=name, kind=receiver.kind, seen_at=now)
        stored = documents(control, ledger.cases(name))
        self.cases = {document.key: Case.model_validate_json(document.body) for document in stored}
        self._waiting: dict[str, tuple[int, datetime]] = {}
        self._by_age: list[tuple[datetime, str]] = []
        self.account.queued = 0
        for case in self.cases.values():
            self._count(case.id, case.queue)
        self._changed: set[str] = set()
        self._writes = Writes()

    def waiting(self) -> list[Case]:
        return [self.cases[key] for key in self._waiting]

    def put(self, case: Case) -> None:
        self.cases[case.id] = case
        self._changed.add(case.id)
        self._count(case.id, case.queue)

    def remove(self, case: Case) -> None:
        del self.cases[case.id]
        self._changed.add(case.id)
        self._count(case.id, [])

    def record(
        self, outcome: ledger.Outcome, message: Message | None, now: datetime, reason: str | None = None
    ) -> None:
        counter = f"deliveries:{self._name}:{outcome}"
        self._writes.counts[counter] = self._writes.counts.get(counter, 0) + 1
        if message:
            delivery = ledger.Delivery(
                at=now, offset=message.offset, receiver=self._name, event=message.event, outcome=outcome, reason=reason
            )
            self._writes.puts.append((ledger.DELIVERIES, delivery.document(message.incident.id)))

    @property
    def has_changes(self) -> bool:
        return bool(self._changed or self._writes.counts) or self.offset != self._committed

    def commit(self, now: datetime) -> None:
        # Deliveries do not move the offset, so it does not show that another process has made them.
        if not self._holds_lease():
            raise StaleOffsetError(f"The lease on {self._name} has run out")
        writes, collection = self._writes, ledger.cases(self._name)
        for key in self._changed:
            if key in self.cases:
                writes.puts.append((collection, Document(key, self.cases[key].model_dump_json().encode())))
            else:
                writes.deletes.append((collection, key))
        self.account.seen_at = now
        self.account.waiting_since = self._oldest()
        writes.puts.append((ledger.ACCOUNTS, self.account.document()))
        writes.advance = Advance(ledger.reader(self._name), self._committed, self.offset)
        self._control.write(writes)
        self._committed, self._changed, self._writes = self.offset, set(), Writes()

    def _count(self, key: str, queue: list[Message]) -> None:
        """Keep the totals as cases change, so that a commit costs the same however many are waiting."""
        length, since = self._waiting.pop(key, (0, None))
        self.account.queued += len(queue) - length
        if queue:
            self._waiting[key] = len(queue), queue[0].at
            if queue[0].at != since:
                heapq.heappush(self._by_age, (queue[0].at, key))

    def _oldest(self) -> datetime | None:
        while self._by_age:
            since, key = self._by_age[0]
            if key in self._waiting and self._waiting[key][1] == since:
                return since
            heapq.heappop(self._by_age)
        return None
