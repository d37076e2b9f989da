"""The endpoints and the manual's walk-through, against `cellwatch serve`."""

import gzip
import io
import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx
import polars as pl
import pytest
from typer.testing import CliRunner

from cellwatch.api.classifiers import PredictionList
from cellwatch.cli.main import app
from cellwatch.records.export import iso_timestamps
from cellwatch.simulation.counters import KPIS
from cellwatch.simulation.faults import FaultKind, plant
from cellwatch.simulation.network import simulate
from tests.support.classifiers import incidents_table
from tests.support.servers import free_port, running, wait_for

MANUAL = (Path(__file__).parents[2] / "docs" / "classifiers.md").read_text(encoding="utf-8")
CSV = {"Content-Type": "text/csv"}
DAY = 86400


@contextmanager
def serving(folder, *options):
    port = free_port()
    command = [sys.executable, "-m", "cellwatch", "serve", "--port", port, "--data", folder / "data", *options]
    with running(command, port, folder / "serve.log"), httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
        client.timeout = 120
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("service")


@pytest.fixture(scope="module")
def client(folder):
    (folder / "settings.toml").write_text("[classifiers]\nbody_bytes = 1_000_000")
    with serving(folder, "--config", folder / "settings.toml") as client:
        yield client


def cellwatch(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_the_openapi_examples_work_and_a_new_process_shares_the_result(client, folder):
    paths = client.get("/openapi.json").json()["paths"]
    to_train, to_classify = (
        paths[f"/v1/classifiers/{{name}}{end}"]["post"]["requestBody"]["content"] for end in ("", "/predict")
    )
    started = client.post(
        "/v1/classifiers/example?label=cause&method=svm", json=to_train["application/json"]["example"]
    )
    assert (started.status_code, started.json()["classifier"]) == (202, None)
    wait_for(lambda: client.get(started.headers["Location"]).json()["job"]["finished_at"], timeout=240)
    [status] = client.get("/v1/classifiers").json()["items"]
    assert status["classifier"]["cross_validation"]["confusion_matrix"]["counts"] == [[6, 0], [0, 6]]

    rows, parquet = to_classify["application/json"]["example"], io.BytesIO()
    pl.DataFrame(rows).write_parquet(parquet)
    zipped = gzip.compress(to_classify["text/csv"]["example"].encode())
    url = "/v1/classifiers/example/predict"
    answer = client.post(url, json=rows).json()
    [found] = PredictionList.model_validate(answer).items
    assert (found.id, found.label) == ("incident-12", "interference")
    assert found.probabilities["interference"] == pytest.approx(1 - found.probabilities["transport"])
    assert client.post(url, json=rows[0]).json() == answer
    assert client.post(url, content=zipped, headers=CSV | {"Content-Encoding": "gzip"}).json() == answer
    as_parquet = {"Content-Type": "application/vnd.apache.parquet"}
    assert client.post(url, content=parquet.getvalue(), headers=as_parquet).json() == answer
    assert client.post(url, json={"drop_rate": 9, "cqi": None}).json()["items"][0]["id"] is None
    wrong = client.post(url, json={"drop_rate": 9})
    assert (wrong.status_code, "'cqi' did not come" in wrong.json()["detail"]) == (400, True)

    with serving(folder, "--role", "api") as other:
        assert other.post(url, json=rows).json() == answer
        assert other.delete("/v1/classifiers/example").status_code == 204
    assert client.post(url, json=rows).status_code == 404


@pytest.mark.parametrize(
    ("path", "body", "status", "detail"),
    [
        ("x?label=cause", incidents_table(causes=["power"]).write_csv(), 400, "two classes"),
        ("x?label=cause", incidents_table(5).write_csv(), 400, "at least 10 rows"),
        ("x", incidents_table().write_csv(), 400, "no column 'label'"),
        ("x?label=cause&method=magic", incidents_table().write_csv(), 422, "forest"),
        (".x?label=cause", incidents_table().write_csv(), 400, "classifier name"),
        ("x", "a,label\n" * 130_000, 413, "1,000,000 bytes"),
        ("x/predict", "a\n1\n", 404, "no classifier named 'x'"),
    ],
    ids=["one class", "few rows", "no label", "method", "name", "too large", "not trained"],
)
def test_refusals_say_why_and_leave_nothing_behind(client, path, body, status, detail):
    refusal = client.post(f"/v1/classifiers/{path}", content=body, headers=CSV)
    assert (refusal.status_code, detail in refusal.json()["detail"]) == (status, True), refusal.text
    assert client.get("/v1/classifiers/x").status_code == 404


def test_the_router_does_not_wait_for_scikit_learn():
    code = "import sys, cellwatch.api.classifiers; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_manual_suggests_causes_for_simulated_faults(client, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CELLWATCH_DATA", "data")
    monkeypatch.setenv("CELLWATCH_URL", str(client.base_url))
    start = datetime(2025, 3, 3, tzinfo=UTC)
    live, later = (int(start.timestamp()) + days * DAY for days in (14, 22))
    kinds = [FaultKind.SLEEPING, FaultKind.DROPS, FaultKind.INTERFERENCE]
    network = simulate(30, 26, period=3600, start=start)
    records, faults = plant(network, KPIS, 3600, seed=0, kinds=kinds, since=live, every=4 * DAY)
    iso_timestamps(records.filter(pl.col("timestamp") < live)).write_csv("history.csv")
    cellwatch("train", "history.csv")

    def causes_of_incidents_between(first, end):
        body = iso_timestamps(records.filter(pl.col("timestamp").is_between(first, end, closed="left"))).write_csv()
        client.post("/v1/records", content=body, headers=CSV).raise_for_status()
        wait_for(lambda: client.get("/v1/status").json()["backlog"] == 0, timeout=240)
        incidents = client.get("/v1/incidents?state=all&limit=500").json()["items"]
        began = [(i, datetime.fromisoformat(i["started_at"]).replace(tzinfo=UTC).timestamp()) for i in incidents]
        return {
            incident["id"]: str(fault.kind)
            for incident, time in began
            for fault in faults
            if incident["cells"] == [fault.cell_id] and max(first, fault.start) <= time < fault.end
        }

    section = MANUAL.split("## Over HTTP")[0]
    commands = re.findall(r"(?m)^cellwatch ((?:incidents|classifiers) .*)", section)
    judge, export, train, export_again, predict = map(shlex.split, commands)
    known = causes_of_incidents_between(live, later)
    assert len(Counter(known.values())) == 3
    for incident, cause in known.items():
        cellwatch(*({"ID": incident, "interference": cause}.get(word, word) for word in judge))
    cellwatch(*export)
    cellwatch(*train)
    new = causes_of_incidents_between(later, later + 4 * DAY)
    cellwatch(*export_again)
    cellwatch(*predict)

    suggested = dict(pl.read_csv("suggestions.csv", infer_schema=False).select("id", "label").iter_rows())
    assert len(new) >= 10
    assert sum(suggested[incident] == cause for incident, cause in new.items()) >= 0.8 * len(new)
    left_out = client.get("/v1/classifiers/causes").json()["classifier"]["table"]["left_out"]
    assert {"id", "started_at", "verdict", "hours"} <= set(left_out)
    cellwatch("classifiers", "delete", "causes")
