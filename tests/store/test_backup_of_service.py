"""A backup taken from a real `cellwatch serve` under load, restored and carried on."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from cellwatch.cli.main import app
from cellwatch.records.export import iso_timestamps
from cellwatch.store.history import History
from cellwatch.store.registry import Registry
from tests.support.redis import redis_server
from tests.support.servers import free_port, running, wait_for
from tests.support.training import fit, history

HOUR, CELLS = 3600, 12


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """A trained data folder, and three more days as CSV bodies, in which one cell sleeps twice."""
    records = history(CELLS, days=10)
    hour = (pl.col("timestamp") - records["timestamp"].min()) // HOUR - 7 * 24
    folder = tmp_path_factory.mktemp("trained")
    registry = Registry(folder)
    registry.activate(registry.save(fit(records.filter(hour < 0))).version)

    busiest = records.sort("users")["cell_id"][-1]
    asleep = (pl.col("cell_id") == busiest) & (hour.is_between(10, 14) | hour.is_between(28, 44))
    traffic = [pl.when(asleep).then(0.0).otherwise(kpi).alias(kpi) for kpi in ("users", "dl_volume_mb", "rrc_attempts")]
    periods = records.with_columns(traffic).filter(hour >= 0).partition_by("timestamp")
    return folder, [iso_timestamps(period.drop("group")).write_csv() for period in periods]


@contextmanager
def service(data, options):
    """Ends with SIGTERM, after which all of history is written."""
    port = free_port()
    command = [sys.executable, "-m", "cellwatch", "serve", "--port", port, "--data", data, *options]
    with (
        running(command, port, data.with_suffix(".log")) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        yield client
        process.terminate()
        process.wait()


def send(client, bodies):
    for body in bodies:
        assert client.post("/v1/records", content=body, headers={"Content-Type": "text/csv"}).status_code == 202


def incidents(client):
    wait_for(lambda: client.get("/v1/status").json()["backlog"] == 0, "the backlog to drain", timeout=200)
    items = client.get("/v1/incidents", params={"state": "all"}).json()["items"]
    return [[item[field] for field in ("id", "kind", "cells", "state", "started_at", "resolved_at")] for item in items]


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("on_redis", [False, True], ids=["sqlite", "redis"])
def test_a_restored_service_ends_as_the_original_does(network, tmp_path, on_redis):
    trained, bodies = network
    original, restored = shutil.copytree(trained, tmp_path / "original"), tmp_path / "restored"
    with ExitStack() as stack:
        url = stack.enter_context(redis_server(tmp_path / "redis")).url if on_redis else None
        old_store, new_store = (["--redis", f"{url}/{database}"] if url else [] for database in (0, 1))

        # The first run leaves checkpoints and history behind. The backup falls in the middle of the second fault.
        with service(original, old_store) as client:
            send(client, bodies[:24])
            assert incidents(client)
        with service(original, old_store) as client, ThreadPoolExecutor(1) as feed:
            send(client, bodies[24:32])
            sending = feed.submit(send, client, bodies[32:60])
            run("backup", tmp_path / "backup", "--data", original, *old_store)
            sending.result()
            send(client, bodies[60:])
            expected = incidents(client)

        run("restore", tmp_path / "backup", "--data", restored, *new_store)
        with service(restored, new_store) as client:
            assert client.get("/v1/status").json()["records_accepted"] >= 32 * CELLS
            send(client, bodies[32:])
            assert incidents(client) == expected

    assert len(expected) >= 2
    assert History(restored).read().height == len(bodies) * CELLS
    assert_frame_equal(History(restored).read(), History(original).read())
    assert_frame_equal(*(History(data).read_scores(columns=["score", "level"]) for data in (restored, original)))
