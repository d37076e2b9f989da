"""What only Redis can do to a store: restart, fill up, and be set up unsafely."""

import json
import os
import signal
import traceback
from contextlib import closing, suppress
from datetime import timedelta

import pytest

from cellwatch.errors import CellwatchError, InputError
from cellwatch.store.files import NewerFormatError
from cellwatch.store.interface import Advance, Document, Entry, StoreUnavailableError, Writes
from cellwatch.store.redis import RedisStore
from cellwatch.store.redis_server import UnsafeRedisError
from tests.support.redis import redis_cluster, redis_server, wait_for_cluster
from tests.support.servers import wait_for


@pytest.fixture
def server(tmp_path):
    with redis_server(tmp_path) as server:
        yield server


def eventually(action):
    def attempt():
        with suppress(StoreUnavailableError):
            return action()

    return wait_for(attempt, "the store to come back")


def test_a_store_outlives_a_restart_of_redis(server):
    with closing(RedisStore(server.url)) as store:
        store.control.write(Writes([("log", b"before")]))
        server.kill()
        for call in (lambda: store.control.read("log", 0), store.control.leases, store.fullness, store.warnings):
            with pytest.raises(StoreUnavailableError, match=f"127.0.0.1:{server.port}"):
                call()
        server.start()
        assert store.control.write(Writes([("log", b"after")])) == [2]
        assert store.control.read("log", 0) == [Entry(1, b"before"), Entry(2, b"after")]


def test_shards_spread_over_a_cluster_and_outlive_a_restart_of_all_of_it(tmp_path):
    with redis_cluster(tmp_path) as nodes, closing(RedisStore(nodes[1].url, shards=3)) as store:
        for shard in store.shards:
            shard.write(Writes([("log", b"before")]))
        assert [len(node.call("KEYS", "*:log:log")) for node in nodes] == [1, 1, 1]
        assert store.warnings() == []
        for node in nodes:
            node.kill()
        for call in (lambda: store.shards[0].end("log"), store.control.leases, store.fullness):
            with pytest.raises(StoreUnavailableError):
                call()
        for node in nodes:
            node.start()
        wait_for_cluster(nodes)
        for shard in store.shards:
            assert eventually(lambda shard=shard: shard.write(Writes([("log", b"after")]))) == [2]
        assert 0 < eventually(store.fullness) < 1


def test_a_write_whose_reply_is_lost_is_not_sent_again(server):
    with closing(RedisStore(f"{server.url}?socket_timeout=0.3")) as store:
        store.control.write(Writes([("log", b"first")]))
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(StoreUnavailableError):
            store.control.write(Writes([("log", b"second")]))
        server.process.send_signal(signal.SIGCONT)
        wait_for(lambda: eventually(lambda: store.control.end("log")) > 1, "the write that was under way")
        assert store.control.end("log") == 2


def test_a_read_may_wait_longer_than_the_socket_would(server):
    with closing(RedisStore(f"{server.url}?socket_timeout=1")) as store:
        assert store.control.read("log", 0, wait=timedelta(seconds=1.3)) == []


def test_a_full_redis_refuses_new_work_and_can_be_drained(server):
    with closing(RedisStore(server.url)) as store:
        shard = store.shards[0]
        shard.write(Writes([("records", os.urandom(200_000))] * 40))
        server.call("CONFIG", "SET", "maxmemory", "6mb")
        server.call("SCRIPT", "FLUSH")
        assert store.fullness() == 1
        with pytest.raises(StoreUnavailableError, match="maxmemory"):
            shard.write(Writes([("records", b"refused")], counts={"accepted": 1}))
        assert (shard.end("records"), shard.counters()) == (40, {})

        with closing(RedisStore(server.url)) as restarted:
            worker = restarted.shards[0]
            assert worker.acquire("score", "me", timedelta(seconds=30))
            assert worker.leases() == {"score": "me"}
            assert len(worker.read("records", 0)) == 40
            worker.write(Writes([("findings", b"f")], counts={"scored": 40}, advance=Advance("score", 0, 40)))
            worker.write(Writes(puts=[("incidents", Document("a", b"open"))]))
            assert len(worker.page("incidents").documents) == 1
            worker.trim("records", 40)
        wait_for(lambda: store.fullness() < 0.9, "memory to be freed")
        assert shard.write(Writes([("records", b"accepted")])) == [41]


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-random"])
def test_a_policy_that_evicts_records_is_refused(server, policy):
    server.call("CONFIG", "SET", "maxmemory-policy", policy)
    with pytest.raises(UnsafeRedisError, match=f"{policy}.*noeviction"):
        RedisStore(server.url)
    assert server.call("DBSIZE") == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), None),
        (("--maxmemory-policy", "volatile-lru"), None),
        (("--appendonly", "no"), "no append-only file"),
        (("--appendfsync", "everysec"), "appendfsync everysec"),
        (("--no-appendfsync-on-rewrite", "yes"), "no-appendfsync-on-rewrite"),
        (("--rename-command", "CONFIG", ""), "does not allow CONFIG GET"),
        (("--user", "default", "on", "nopass", "~*", "+@all", "-config"), "does not allow CONFIG GET"),
    ],
)
def test_weak_persistence_is_reported(tmp_path, options, expected):
    with redis_server(tmp_path, *options) as server, closing(RedisStore(server.url)) as store:
        assert [expected in warning for warning in store.warnings()] == ([True] if expected else [])


def test_a_changed_shard_count_is_reported(server):
    RedisStore(server.url, shards=2).close()
    with closing(RedisStore(server.url, shards=8)) as store:
        assert store.warnings() == ["storage.shards is 8, but the store keeps the 2 it was made with."]


def test_no_error_shows_the_password(tmp_path):
    with redis_server(tmp_path, password="right") as server:
        RedisStore(server.url).close()
        address = f"127.0.0.1:{server.port}"
        secret = "hunter" + "2"
        for url, kind in [
            (f"redis://:{secret}@{address}", StoreUnavailableError),
            (f"redis://:{secret}/x@{address}", InputError),
            (f"redis://127.0.0.1:{server.port}#{secret}@{address}", InputError),
            (f"http://:{secret}@{address}", InputError),
            (f"redis://:{secret}@{address}?unheard_of=1", InputError),
        ]:
            with pytest.raises(CellwatchError) as raised:
                RedisStore(url)
            assert raised.type is kind
            assert secret not in "".join(traceback.format_exception(raised.value))


def test_a_newer_store_is_refused(server):
    server.call("SET", "cellwatch:{control}:store", json.dumps({"format": 2}))
    with pytest.raises(NewerFormatError, match=r"format 2.*Upgrade"):
        RedisStore(server.url)
