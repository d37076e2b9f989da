import json
import time
from contextlib import closing
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from cellwatch.config.settings import Settings
from cellwatch.errors import InputError, UnavailableError
from cellwatch.records.batch import IDENTITY
from cellwatch.store import backup
from cellwatch.store.backup import back_up, restore
from cellwatch.store.checkpoints import Checkpoints
from cellwatch.store.files import NewerFormatError
from cellwatch.store.history import History
from cellwatch.store.interface import KEEP_LOGS, Advance, Document, Entry, Writes
from cellwatch.store.opening import open_store


def record(value):
    return pl.DataFrame([{"timestamp": 0, "cell_id": "a"}], IDENTITY).with_columns(x=float(value))


def contents(store):
    found = []
    for partition in [store.control, *store.shards]:
        snapshot = partition.snapshot()
        snapshot.documents.sort(key=repr)
        found.append((snapshot, {log: partition.read(log, 0) for log in snapshot.ends}))
    return store.id, found


@pytest.fixture
def used(store, settings):
    for number, partition in enumerate([store.control, *store.shards]):
        appends = [(log, b"%d-%d" % (number, n)) for log in ("records", "drained") for n in range(5)]
        puts = [("incidents", Document("i", b"open", number, ("open",)))]
        partition.write(Writes(appends, puts, counts={"n": number}, advance=Advance("score", 0, 4)))
        partition.trim("records", 2)
        partition.trim("drained", 5)
    Checkpoints(settings.data, store.id).save("shard-0", 2, {}, {"state": np.arange(3)})
    for value in range(3):
        History(settings.data).write_values(record(value))
    return store


@pytest.mark.parametrize("into_same_kind", [True, False])
def test_a_backup_restores_to_either_kind_of_store(used, settings, new_settings, tmp_path, into_same_kind):
    back_up(settings, tmp_path / "backup")
    assert used.control.leases() == {}
    restored = new_settings() if into_same_kind else Settings(data=tmp_path / "embedded")
    restore(tmp_path / "backup", restored)
    with closing(open_store(restored)) as store:
        assert contents(store) == contents(used)
        assert store.shards[-1].write(Writes([("drained", b""), ("records", b"")])) == [6, 6]
        assert Checkpoints(restored.data, store.id).load("shard-0", 4).arrays["state"].tolist() == [0, 1, 2]
    assert History(restored.data).read()["x"].to_list() == [2]


def test_a_backup_is_whole_though_the_service_trims_and_compacts_under_it(used, settings, tmp_path, monkeypatch):
    copy_file, history = backup._copy_file, History(settings.data)

    def busy_service(source, *arguments):
        copied = copy_file(source, *arguments)
        used.shards[0].trim("records", 5)
        if source.suffix == ".parquet":
            history.compact()
        return copied

    monkeypatch.setattr(backup, "_copy_file", busy_service)
    back_up(settings, tmp_path / "backup")
    with closing(open_store(Settings(data=tmp_path / "backup"))) as copy:
        assert copy.shards[0].read("records", 2, limit=1) == [Entry(3, b"1-2")]
    assert History(tmp_path / "backup").read()["x"].to_list() == [2]
    assert used.shards[0].read("records", 0) == []


def test_a_backup_that_cannot_hold_the_logs_fails_and_cannot_be_restored(used, settings, tmp_path, monkeypatch):
    used.shards[0].acquire(KEEP_LOGS, "another", timedelta(minutes=1))
    with pytest.raises(UnavailableError, match="Another backup"):
        back_up(settings, tmp_path / "first")
    used.shards[0].release(KEEP_LOGS, "another")

    later = time.time() + 600
    monkeypatch.setattr(backup, "_copy_store", lambda *_: monkeypatch.setattr(time, "time", lambda: later))
    with pytest.raises(UnavailableError, match="stalled"):
        back_up(settings, tmp_path / "second")
    with pytest.raises(InputError, match="not a finished backup"):
        restore(tmp_path / "second", Settings(data=tmp_path / "new"))


def test_nothing_is_overwritten_or_left_out_by_a_mistaken_option(used, settings, tmp_path):
    folder, before = tmp_path / "backup", contents(used)
    back_up(settings, folder)
    mistakes = [
        (lambda: back_up(settings, folder), "empty folder"),
        (lambda: back_up(settings, settings.data / "history" / "backup"), "inside"),
        (lambda: back_up(Settings(data=tmp_path / "mistyped"), tmp_path / "other"), "nothing to back up"),
        (lambda: restore(folder, settings), "empty data folder"),
    ]
    if settings.redis:
        elsewhere = settings.model_copy(update={"data": tmp_path / "new"})
        wrong_prefix = Settings(data=settings.data, redis=settings.redis)
        mistakes.append((lambda: back_up(wrong_prefix, tmp_path / "other"), "another store"))
        mistakes.append((lambda: restore(folder, elsewhere), "already holds"))
        mistakes.append((lambda: back_up(Settings(data=settings.data), tmp_path / "other"), "--redis"))
    for mistake, message in mistakes:
        with pytest.raises(InputError, match=message):
            mistake()
    assert contents(used) == before


def test_a_damaged_or_newer_backup_is_refused(used, settings, new_settings, tmp_path):
    folder = tmp_path / "backup"
    back_up(settings, folder)
    next(folder.rglob("*.parquet")).unlink()
    with pytest.raises(InputError, match=r"damaged.*parquet"):
        restore(folder, new_settings())
    (folder / "backup.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(NewerFormatError):
        restore(folder, new_settings())


def test_a_half_restored_service_does_not_start(used, settings, new_settings, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    back_up(settings, tmp_path / "backup")
    monkeypatch.setattr(backup, "_copy_file", full_disk)
    restored = new_settings()
    with pytest.raises(OSError, match="No space"):
        restore(tmp_path / "backup", restored)
    with pytest.raises(InputError, match="has not finished"):
        open_store(restored)
