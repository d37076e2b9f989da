"""A backup taken from a real `cellwatch serve` under load, restored and carried on."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from cellwatch.cli.main import app
from cellwatch.store.history import History
from tests.support.network import NOON, between, busy_cell, install_model, records, with_fault
from tests.support.redis import redis_server
from tests.support.service import serving

FIRST, RESTART, BACKUP, END = NOON, NOON + 14, NOON + 20, NOON + 40


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def finish(service):
    """The incidents once all is scored. Then SIGTERM, after which all of history is written."""
    service.drained()
    fields = ("id", "kind", "cells", "state", "started_at", "resolved_at")
    incidents = [{field: incident[field] for field in fields} for incident in service.incidents()]
    service.process.terminate()
    service.process.wait()
    return incidents


@pytest.mark.parametrize("on_redis", [False, True], ids=["sqlite", "redis"])
def test_a_restored_service_ends_as_the_original_does(tmp_path, on_redis):
    live = with_fault(records(FIRST, END), "sleeping", [busy_cell(0)], FIRST + 2, FIRST + 6)
    live = with_fault(live, "sleeping", [busy_cell(1)], BACKUP - 4, END - 10)
    original, backup, restored = tmp_path / "original", tmp_path / "backup", tmp_path / "restored"
    install_model(original)
    with ExitStack() as stack:
        url = stack.enter_context(redis_server(tmp_path / "redis")).url if on_redis else None
        old_store, new_store = (["--redis", f"{url}/{database}"] if url else [] for database in (0, 1))

        with serving(original, *old_store) as service, ThreadPoolExecutor(1) as feed:
            # A first run leaves checkpoints and history to copy.
            service.post_periods(between(live, FIRST, RESTART))
            finish(service)
            service.start()
            service.post_periods(between(live, RESTART, BACKUP))
            sending = feed.submit(service.post_periods, between(live, BACKUP, BACKUP + 12))
            run("backup", backup, "--data", original, *old_store)
            sending.result()
            service.post_periods(between(live, BACKUP + 12, END))
            expected = finish(service)

        run("restore", backup, "--data", restored, *new_store)
        with serving(restored, *new_store) as service:
            assert service.status()["records_accepted"] >= between(live, FIRST, BACKUP).height
            service.post_periods(between(live, BACKUP, END))
            assert finish(service) == expected

    assert [incident["cells"] for incident in expected] == [[busy_cell(1)], [busy_cell(0)]]
    assert History(restored).read().height == live.height
    assert_frame_equal(History(restored).read(), History(original).read())
    assert_frame_equal(*(History(data).read_scores(columns=["score", "level"]) for data in (restored, original)))
