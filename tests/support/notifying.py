"""Driving the notifier by hand, on a clock that only the test moves."""

import threading
from datetime import UTC, datetime, timedelta

from cellwatch.config.settings import Settings
from cellwatch.incidents.incident import Incident, Notification
from cellwatch.notify import upkeep
from cellwatch.notify.courier import Courier
from cellwatch.notify.notifier import Notifier
from cellwatch.notify.receivers import configured, open_adapter
from cellwatch.notify.status import receiver_states
from cellwatch.store.interface import Writes
from cellwatch.store.opening import open_store

BASE_URL = "https://cellwatch.example"


def notification(event, incident_id, at, **fields):
    over = {"state": "resolved", "resolved_at": "2021-09-12T14:00:00", "resolution": "recovered"}
    incident = {
        "id": incident_id,
        "kind": "sleeping",
        "severity": "critical" if event == "escalated" else "warning",
        "cells": ["north_7"],
        "subject": "north_7",
        "site": "north",
        "started_at": "2021-09-12T10:00:00",
        "summary": "Cell north_7 carries no traffic",
        "kpis": [{"name": "users", "observed": 0, "expected": 41.5, "usual_range": (30, 55)}],
        **(over if event == "resolved" else {"state": "open"}),
    }
    return Notification(event=event, incident=Incident(**incident | fields), at=at)


def post(store, event, incident_id, at=None, **fields):
    entry = notification(event, incident_id, at or datetime.now(UTC), **fields).model_dump_json().encode()
    store.control.write(Writes(appends=[("outbox", entry)]))


def notify_until_killed(settings):
    Notifier(settings, open_store(settings)).run(threading.Event())


class Bench:
    def __init__(self, store):
        self.store = store
        self.now = datetime.now(UTC)
        self.settings = Settings()
        self._adapters, self._couriers = [], []

    def start(self, **settings):
        """Start, or start again as a new process would."""
        self.close()
        self.settings = Settings(url=BASE_URL, **settings)
        receivers = configured(self.settings)
        upkeep.enrol(self.store.control, receivers, self.now)
        self._adapters = [open_adapter(receiver, self.settings) for receiver in receivers]
        self._couriers = [
            Courier(receiver, adapter, self.settings, self.store.control, lambda: self.now)
            for receiver, adapter in zip(receivers, self._adapters, strict=True)
        ]

    def post(self, event, incident_id, **fields):
        post(self.store, event, incident_id, self.now, **fields)

    def run(self, seconds=0, step=10):
        """Do what is due now, and then after each `step` seconds."""
        for tick in range(seconds // step + 1):
            self.now += timedelta(seconds=step if tick else 0)
            for courier in self._couriers:
                while courier.step():
                    pass
        upkeep.tidy(self.store.control, configured(self.settings), self.now)

    def state(self, name):
        return next(state for state in receiver_states(self.settings, self.store) if state.name == name)

    def count(self, name, outcome):
        return self.store.control.counters().get(f"deliveries:{name}:{outcome}", 0)

    def close(self):
        for adapter in self._adapters:
            adapter.close()
