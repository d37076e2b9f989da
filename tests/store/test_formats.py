"""What earlier releases stored stays readable.

Each folder in formats/ holds a Redis dump and a backup of the same small service. A backup is also an embedded store,
a checkpoint and history. Never make them again: a new format gets a new folder.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from cellwatch.config.settings import Settings
from cellwatch.store.backup import restore
from cellwatch.store.checkpoints import Checkpoints
from cellwatch.store.history import History
from cellwatch.store.interface import Document, Entry, Writes
from cellwatch.store.opening import open_store
from tests.support.redis import redis_server

pytestmark = pytest.mark.parametrize(
    "saved", sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda p: p.name
)


def check_store(settings):
    with closing(open_store(settings)) as store:
        shard = store.shards[1]
        assert shard.read("records", 0) == [Entry(2, b"two")]
        assert (shard.offset("score"), shard.counters()) == (1, {"accepted": 2})
        assert shard.write(Writes([("records", b"three")])) == [3]
        assert store.control.page("incidents", tag="open").documents == [Document("a", b"{}", 7, ("open",))]
        store.control.write(Writes(deletes=[("incidents", "a")]))
        assert store.control.count("incidents", "open") == 0
        return store.id


def test_a_redis_store(saved, tmp_path):
    shutil.copy(saved / "dump.rdb", tmp_path)
    with redis_server(tmp_path, "--appendonly", "no") as server:
        assert check_store(Settings(redis=server.url)) == f"format-{saved.name}"


def test_a_data_folder_and_a_backup(saved, tmp_path):
    shutil.unpack_archive(saved / "backup.zip", tmp_path / "saved")
    restore(tmp_path / "saved", Settings(data=tmp_path / "restored"))
    for data in (tmp_path / "saved", tmp_path / "restored"):
        store_id = check_store(Settings(data=data))
        assert Checkpoints(data, store_id).load("shard-1", 1).arrays["state"].tolist() == [0, 1, 2]
        assert History(data).read(cells=["a"]).select("timestamp", "users").rows() == [(900, 4.0)]
        assert History(data).read_scores(cells=["a"]).rows() == [(900, "a", 0.5)]
