"""Incidents with no KPIs to show, cells that keep failing, and a damaged history."""

import json
import re

import pytest

from cellwatch.store.history import History
from tests.support.network import NOON, busy_cell, install_model, records, time_of, with_fault
from tests.support.servers import wait_for
from tests.support.service import serving

SILENT, FLAPPING = busy_cell(0), busy_cell(1)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    data = tmp_path_factory.mktemp("unusual") / "data"
    install_model(data)
    batch = with_fault(records(0, NOON + 30), "silent", [SILENT], NOON, NOON + 30)
    for first in (30, NOON + 16):
        batch = with_fault(batch, "outage", [FLAPPING], first, first + 2)
    with serving(data) as started:
        started.post(batch.filter(~batch["timestamp"].is_between(time_of(10), time_of(16))))
        started.drained()
        wait_for(lambda: len(History(data).read_scores(time_of(NOON + 29))), "the archive")
        yield started


def page_of(service, **filters):
    [incident] = service.incidents(**filters)
    return service.http.get(f"/incidents/{incident['id']}").raise_for_status().text


def test_a_silent_cell_shows_its_last_records_and_then_nothing(service):
    page = page_of(service, kind="silent")
    chart = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert chart["data"][-1]["x"][-1] == "2026-03-18 11:45"
    assert chart["layout"]["xaxis"]["range"][1] > "2026-03-18 19:00"
    assert "This is the new normal" not in page


def test_a_feed_incident_shows_the_gap_across_cells(service):
    assert page_of(service, kind="feed").count("No record: 18 Mar 02:30 to 18 Mar 04:15") >= 20


def test_a_cell_that_keeps_failing_is_listed_until_its_incidents_are_judged_false(service):
    assert f"Cell {FLAPPING} was down" in service.http.get("/worst-cells").text
    service.http.post(f"/incidents/{service.incidents(cell=FLAPPING)[0]['id']}/verdict", data={"verdict": "false"})
    assert f"Cell {FLAPPING}" not in service.http.get("/worst-cells").text


def test_a_damaged_history_does_not_hide_what_broke(service):
    for file in (service.data / "history" / "scores").rglob("*.parquet"):
        file.write_bytes(b"damaged")
    for page in (page_of(service, kind="silent"), service.http.get("/").raise_for_status().text):
        assert f"Cell {SILENT} is not reporting" in page
        assert "Cannot read the history file" in page


def test_before_any_model_a_cell_is_found_and_drawn_in_its_records_own_offset(tmp_path):
    body = "timestamp,cell_id,users\n" + "".join(f"2026-07-01T{hour}:00+02:00,north,{hour}\n" for hour in (10, 11, 12))
    with serving(tmp_path / "data") as service:
        service.http.post("/v1/records", content=body, headers={"Content-Type": "text/csv"}).raise_for_status()
        wait_for(lambda: History(service.data).span(), "the archive")
        page = service.http.get("/search?q=NOR", follow_redirects=True).text
    assert "Times in UTC+02:00" in page
    assert '"x":["2026-07-01 10:00","2026-07-01 11:00","2026-07-01 12:00"],"y":[10.0,11.0,12.0]' in page
