"""The real processes, from the command line to a page."""

import json
import signal
import socket
from contextlib import ExitStack

import polars as pl
import pytest

from cellwatch.store.history import History
from tests.support.network import DAY, NOON, between, busy_cell, install_model, iso, records, with_fault
from tests.support.receivers import alertmanager, recording_webhook
from tests.support.redis import redis_server
from tests.support.servers import wait_for
from tests.support.service import as_csv, cellwatch, serving
from tests.support.shared import public_data


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    """The options that choose it."""
    with ExitStack() as stack:
        yield ["--redis", stack.enter_context(redis_server(tmp_path)).url] if request.param == "redis" else []


def about(cell, alerts):
    return [alert for alert in alerts if cell in alert["labels"].values()]


def test_a_page_through_a_real_alertmanager_survives_kill_9_and_is_resolved(store, tmp_path):
    data, cell = tmp_path / "data", busy_cell()
    install_model(data)
    day = with_fault(records(NOON - 4, NOON + 28), "sleeping", [cell], NOON, NOON + 16)
    with (
        recording_webhook() as pager,
        recording_webhook() as hook,
        alertmanager(tmp_path, pager.url) as manager,
        serving(data, *store, "--alertmanager", manager.url, "--webhook", hook.url) as service,
    ):
        service.post_periods(between(day, 0, NOON + 4))
        wait_for(lambda: about(cell, pager.alerts("firing")), "the page")
        wait_for(lambda: not any(each["pending"] for each in service.status()["receivers"]), "deliveries on record")
        for first in (NOON + 4, NOON + 8):
            service.post_periods(between(day, first, first + 4))
            service.kill()
            service.start()
        assert service.drained()["records_scored"] == 16 * 60
        [incident] = service.incidents()
        assert (incident["state"], incident["cells"]) == ("open", [cell])
        assert len(about(cell, manager.firing())) == 1

        service.post_periods(between(day, NOON + 12, DAY))
        wait_for(lambda: about(cell, pager.alerts("resolved")), "the resolution")
        wait_for(lambda: len(hook.bodies) > 1, "the webhook")
        told = [(body["event"], body["incident"]["id"]) for body in hook.bodies]
        assert told == [("opened", incident["id"]), ("resolved", incident["id"])]

        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(60) == 0
    assert len(History(data).read()) == len(day)
    lines = [json.loads(line) for line in service.log.read_text().splitlines()]
    assert not [line for line in lines if line["level"] == "error"]
    assert hook.url not in service.log.read_text()


def test_real_lte_cells_give_the_service_and_the_score_command_the_same_incidents(store, tmp_path):
    folder, data, cell = public_data("lte-29cells"), tmp_path / "data", "26019002"
    cellwatch("train", folder / "history.csv", "--data", data)
    live = pl.read_csv(folder / "live.csv", infer_schema=False)
    fault = (pl.col("cell_id") == cell) & pl.col("timestamp").str.contains("09-14T1[0-3]")
    traffic = pl.col("^.*(users|volume_mb|prb_used|attempts)$")
    live = live.with_columns(pl.when(fault).then(pl.lit("0")).otherwise(traffic).name.keep())
    live.write_csv(tmp_path / "live.csv")
    with (
        recording_webhook() as pager,
        alertmanager(tmp_path, pager.url) as manager,
        serving(data, *store, "--alertmanager", manager.url) as service,
    ):
        for (time,), period in live.group_by("timestamp", maintain_order=True):
            service.http.post("/v1/records", content=period.write_csv(), headers={"Content-Type": "text/csv"})
            if time == "2021-09-14T11:00:00":
                wait_for(lambda: any(a["labels"]["kind"] == "sleeping" for a in about(cell, pager.alerts("firing"))))
        assert service.drained()["records_scored"] == len(live)
        wait_for(lambda: any(a["labels"]["kind"] == "sleeping" for a in about(cell, pager.alerts("resolved"))))
        served = service.incidents()
    cellwatch(
        "score", tmp_path / "live.csv", "--data", data, "--out", tmp_path / "s.csv", "--incidents", tmp_path / "i"
    )
    scored = [json.loads(line) for line in (tmp_path / "i").read_text().splitlines()]

    def essence(incidents):
        return {i["id"]: (i["kind"], i["severity"], i["cells"], i["started_at"], i["resolved_at"]) for i in incidents}

    assert essence(served) == essence(scored)


def test_starting_empty_then_training_then_operating_from_the_command_line(tmp_path):
    data, cell = tmp_path / "data", busy_cell()
    with serving(data) as service:
        service.post(records(-4 * DAY, NOON - 4))
        status = service.status()
        assert (status["backlog"], status["model_version"]) == (0, None)
        assert "cellwatch train" in status["advice"][0]
        assert service.http.post("/v1/score", content=as_csv(records(0, 1))).status_code == 404
        wait_for(lambda: len(History(data).read()) == status["records_accepted"], "the history")
        cellwatch("train", "--data", data)
        service.post_periods(with_fault(records(NOON - 4, NOON + 2), "outage", [cell], NOON, DAY))
        service.drained()
        [incident] = service.incidents(kind="outage")

        def run(*arguments):
            return cellwatch(*arguments, "--url", service.url).stdout

        assert incident["summary"] in run("incidents", "list", "--kind", "outage")
        assert "acknowledged" in run("incidents", "acknowledge", incident["id"])
        run("incidents", "verdict", incident["id"], "real", "--cause", "=power")
        assert "Verdict: real, cause: =power" in run("incidents", "show", incident["id"])
        assert "real,'=power" in run("incidents", "export")
        assert f"cell {cell}" in run("maintenance", "add", "--start", iso(NOON), "--end", iso(DAY), "--cell", cell)
        assert service.incidents(kind="outage")[0]["planned"] == "maintenance"
        assert "availability 0, expected" in run("cells", "show", cell, "--kpi", "availability")
        missing = cellwatch("incidents", "show", "nothing", "--url", service.url, check=False)
        assert (missing.returncode, missing.stderr.count("\n")) == (1, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "token"),
        (["--role", "cook"], "role"),
        (["--timezone", "Mars/Olympus"], "time zone"),
        (["--port", "{busy}"], "Cannot listen"),
    ],
)
def test_a_bad_start_is_one_plain_line(tmp_path, options, message):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        options = [option.format(busy=busy.getsockname()[1]) for option in options]
        result = cellwatch("serve", "--data", tmp_path, *options, check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_the_demo_shows_its_faults_and_pages_no_configured_receiver():
    with recording_webhook() as real_on_call:
        printed = cellwatch("demo", "--port", 0, env={"CELLWATCH_WEBHOOK": real_on_call.url}).stdout
        assert real_on_call.bodies == []
    for expected in (
        "console is at http://127.0.0.1:",
        "critical sleeping",
        "RESOLVED",
        "erab_drop_rate",
        "critical site",
    ):
        assert expected in printed


def test_the_demo_refuses_a_folder_with_a_real_model(tmp_path):
    install_model(tmp_path)
    assert "holds real data" in cellwatch("demo", "--data", tmp_path, check=False).stderr
