"""A simulated network that always has something wrong with it, posted by a client that retries."""

import itertools
import random
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import polars as pl

from tests.support.network import DAY, records, sites, with_fault
from tests.support.service import as_csv

_PAUSE_SECONDS = 0.15
_LONGEST_BACKOFF_SECONDS = 2.0


def troubled_day(number, chance):
    """A fault starts every two hours, each at another site."""
    day = records(number * DAY, (number + 1) * DAY)
    starts = range(number * DAY, (number + 1) * DAY - 8, 8)
    for start, cells in zip(starts, chance.sample(list(sites().values()), len(starts)), strict=True):
        kind = chance.choice(["outage", "sleeping", "silent"])
        day = with_fault(
            day, kind, cells if chance.random() < 0.25 else cells[:1], start, start + chance.randint(6, 12)
        )
    return day


def requests(chance):
    """Mostly a period each, but also halves of one, and backfills longer than the lateness window."""
    for number in itertools.count():
        periods = troubled_day(number, chance).partition_by("timestamp", maintain_order=True)
        while periods:
            kind = chance.random()
            count = chance.randint(2, 24) if kind < 0.08 else 1
            batch, periods = pl.concat(periods[:count]), periods[count:]
            yield [batch[::2], batch[1::2]] if kind > 0.85 else [batch]


class Feed:
    """Sends each request until it has a 202, to one API process after another."""

    def __init__(self, urls, seed):
        self.accepted = []
        self.retries = 0
        self._urls, self._requests = itertools.cycle(urls), requests(random.Random(seed))
        self._ended, self._may_send, self._sending = threading.Event(), threading.Event(), threading.Lock()

    def pause(self):
        self._may_send.clear()

    def resume(self):
        self._may_send.set()

    @property
    def is_paused(self):
        return not self._may_send.is_set() and not self._sending.locked()

    @contextmanager
    def running(self):
        thread = threading.Thread(target=self._run, daemon=True)
        self.resume()
        thread.start()
        try:
            yield self
        finally:
            self._ended.set()
            thread.join()

    def _run(self):
        with httpx.Client(timeout=5, trust_env=False) as http:
            while not self._ended.wait(_PAUSE_SECONDS):
                with self._sending:
                    for batch in next(self._requests) if self._may_send.is_set() else ():
                        self._send(http, batch)

    def _send(self, http, batch):
        body, backoff = as_csv(batch), 0.05
        while not self._ended.is_set():
            with suppress(httpx.TransportError):
                reply = http.post(f"{next(self._urls)}/v1/records", content=body, headers={"Content-Type": "text/csv"})
                if reply.status_code == 202:
                    self.accepted.append(batch)
                    return
            self.retries += 1
            time.sleep(backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)
