"""One receiver's cases and account, held in memory and committed together with its outbox offset."""

from datetime import datetime

from cellwatch.config.receivers import Receiver
from cellwatch.notify import ledger
from cellwatch.notify.case import Case, Message
from cellwatch.store.incidents import documents
from cellwatch.store.interface import Advance, Document, Partition, Writes


class Book:
    """After a commit that raised, memory and store may differ: open the book again."""

    def __init__(self, control: Partition, receiver: Receiver, now: datetime) -> None:
        self._control = control
        self._name = name = receiver.name
        # Read first, so that a commit by another process while the rest is loading fails ours.
        self.offset = self._committed = control.offset(ledger.reader(name))
        self.account = ledger.accounts(control).get(name) or ledger.Account(name=name, kind=receiver.kind, seen_at=now)
        stored = documents(control, ledger.cases(name))
        self.cases = {document.key: Case.model_validate_json(document.body) for document in stored}
        self._waiting = {key: (len(case.queue), case.queue[0].at) for key, case in self.cases.items() if case.queue}
        self._changed: set[str] = set()
        self._writes = Writes()

    def waiting(self) -> list[Case]:
        return [self.cases[key] for key in self._waiting]

    def put(self, case: Case) -> None:
        self.cases[case.id] = case
        self._changed.add(case.id)
        if case.queue:
            self._waiting[case.id] = len(case.queue), case.queue[0].at
        else:
            self._waiting.pop(case.id, None)

    def remove(self, case: Case) -> None:
        del self.cases[case.id]
        self._changed.add(case.id)
        self._waiting.pop(case.id, None)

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
        writes, collection = self._writes, ledger.cases(self._name)
        for key in self._changed:
            if key in self.cases:
                writes.puts.append((collection, Document(key, self.cases[key].model_dump_json().encode())))
            else:
                writes.deletes.append((collection, key))
        self.account.seen_at = now
        self.account.queued = sum(length for length, _ in self._waiting.values())
        self.account.waiting_since = min((since for _, since in self._waiting.values()), default=None)
        writes.puts.append((ledger.ACCOUNTS, self.account.document()))
        writes.advance = Advance(ledger.reader(self._name), self._committed, self.offset)
        self._control.write(writes)
        self._committed, self._changed, self._writes = self.offset, set(), Writes()
