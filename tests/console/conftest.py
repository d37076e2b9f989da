from dataclasses import dataclass

import polars as pl
import pytest

from cellwatch.store.history import History
from tests.support.browser import chromium
from tests.support.network import NOON, busy_cell, install_model, records, sites, time_of, with_fault
from tests.support.receivers import recording_webhook
from tests.support.servers import wait_for
from tests.support.service import serving


@dataclass
class Scene:
    """A service on an afternoon with four faults still open, of which Alertmanager has been told."""

    service: object
    pages: object
    asleep: str
    dropping: str
    idle: str
    site: str

    def incident(self, subject):
        return next(each for each in self.service.incidents() if each["subject"] == subject)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    data = tmp_path_factory.mktemp("console") / "data"
    install_model(data)
    asleep, dropping, idle, (site, cells) = busy_cell(0), busy_cell(1), busy_cell(2), list(sites().items())[3]
    batch = records(0, NOON + 12)
    for kind, ids in [("sleeping", [asleep]), ("drops", [dropping]), ("sleeping", [idle]), ("outage", cells)]:
        batch = with_fault(batch, kind, ids, NOON, NOON + 12)
    with recording_webhook() as pages, serving(data, "--alertmanager", pages.url) as service:
        service.post(batch)
        service.drained()
        wait_for(lambda: pages.bodies and all(each["notified"] for each in service.incidents("open")), "the pages")
        last = pl.col("timestamp") == time_of(NOON + 11)
        wait_for(lambda: len(History(data).read_scores().filter(last)), "the archive")
        yield Scene(service, pages, asleep, dropping, idle, site)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started
