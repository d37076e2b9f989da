"""`cellwatch send` and the folder watcher, against a real service."""

from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellwatch.client import sending
from cellwatch.client.service import ServiceClient
from cellwatch.client.watching import Watcher
from cellwatch.config.settings import Settings
from cellwatch.records.merge import stack
from cellwatch.records.reader import read_body, read_files
from cellwatch.store.history import History
from tests.support.reading import SAMPLES, body, files, options
from tests.support.servers import wait_for
from tests.support.service import cellwatch, serving

LIMITS = {"CELLWATCH_LIMITS__ROWS": "40", "CELLWATCH_TIMEZONE": "Europe/Madrid"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("send") / "data", env=LIMITS) as running:
        yield running


def stored(service, cell, count):
    def read():
        batch = History(service.data).read(cells=[cell])
        return [batch] if batch.height == count else None

    return wait_for(read, f"{count} records of {cell} in the history")[0]


def report(cell, *times, value=1):
    return "Start Time;Cell Name;users\n" + "".join(f"{time};{cell};{value + i},5\n" for i, time in enumerate(times))


def test_send_posts_files_in_batches_that_the_service_takes(service, tmp_path):
    hours = [f"{day}.10.2026 {hour:02}:00" for day in (24, 25) for hour in range(24)]
    (tmp_path / "a.csv").write_text(report("SENT1", *hours[:27], *hours[26:], "never"))
    run = cellwatch("send", tmp_path / "a.csv", "--url", service.url)
    assert run.stdout == f"Sent 49 records to {service.url}, and left out 1 row.\n"
    batch = stored(service, "SENT1", 49)
    start = int(datetime(2026, 10, 23, 22, tzinfo=UTC).timestamp())
    assert batch.select("timestamp", "users").rows() == [(start + 3600 * i, i + 1.5) for i in range(49)]


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_what_is_posted_is_read_back_as_it_was(tmp_path, zone):
    local_ids = "time,site,Cell ID,Lat,x\n2026-03-13,A,1,40,1\n2026-03-13,B,1,41,\n"
    for parsed in (
        files(tmp_path, local_ids, timezone=zone, kpi_columns=["Lat"]),
        files(tmp_path, "time,x\n2026-03-13T10:00+02:00,1\n", timezone=zone),
        read_files([SAMPLES / "identity-columns.csv"], options(timezone=zone)),
    ):
        posted = read_body(sending.as_arrow(parsed.batch), None, None, options(conventions=parsed.conventions))
        assert_frame_equal(posted.batch, parsed.batch, check_exact=True)


def test_records_go_in_time_order_and_whole_periods(monkeypatch):
    posted = []
    monkeypatch.setattr(sending, "_post", lambda _, batch, __: posted.append(batch))
    for name, size in {"_VALUES_SORTED_AT_ONCE": 100, "_VALUES_IN_A_REQUEST": 45, "_HELD_IN_MEMORY": 0}.items():
        monkeypatch.setattr(sending, name, size)
    by_cell = [body(report(cell, *(f"2026-03-13 {hour:02}:00" for hour in range(23, -1, -1)))).batch for cell in "ABC"]
    sending.send_batches(None, by_cell)
    assert_frame_equal(stack(posted), pl.concat(by_cell).sort("timestamp", maintain_order=True))
    assert {batch.height for batch in posted} == {3, 6}


def test_a_watched_folder(service, tmp_path):
    drop, said = tmp_path / "drop", []
    drop.mkdir()
    settings = Settings(url=service.url, data=tmp_path / "state")
    before = service.status()["records_accepted"]

    def sent_by(watcher, *moments):
        for now in moments:
            watcher.poll(now)
        return service.status()["records_accepted"] - before

    with ServiceClient(settings) as client:
        watcher = Watcher(drop, client, settings, 5, said.append)
        whole = report("WATCHED1", "13/04/2026 10:00", "13/04/2026 10:15")
        (drop / "a.csv").write_text(whole[:-3])
        (drop / "b.csv.part").write_text(whole)
        assert sent_by(watcher, 0, 6) == 0
        (drop / "a.csv").write_text(whole)
        (drop / "bad.csv").write_bytes(b"\x1f\x8b cut short\n")
        (drop / "doubtful.csv").write_text("time,cell,x\n1.234,A,1\n")
        assert sent_by(watcher, 7, 11) == 0
        assert sent_by(watcher, 12, 20, 30) == 2
        assert [line for line in said if "bad.csv" in line and line.startswith("Passed over")] != []
        assert sum("bad.csv" in line for line in said) == 1

        # After a restart the first file is not sent again, and has settled how the next one's date is read.
        (drop / "c.csv").write_text(report("WATCHED1", "03/05/2026 10:00"))
        assert sent_by(Watcher(drop, client, settings, 5, said.append), 0, 6, 12) == 3
    assert stored(service, "WATCHED1", 3)["timestamp"].max() == datetime(2026, 5, 3, 8, tzinfo=UTC).timestamp()
