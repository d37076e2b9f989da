"""Several API, worker and notifier processes on one Redis, and on a three-node Redis Cluster."""

import itertools
from collections import Counter

import pytest

from benchmarks.chaos.checks import outline
from cellwatch.config.settings import Settings
from cellwatch.incidents.incident import Incident
from cellwatch.pipeline.replay import replay
from cellwatch.pipeline.sharding import shards_of
from cellwatch.store.history import History
from tests.support.fleet import fleet_on
from tests.support.network import NETWORK, NOON, between, busy_cell, install_model, model, records, sites, with_fault
from tests.support.receivers import recording_webhook
from tests.support.servers import wait_for
from tests.support.service import as_csv

SHARDS = 6


def shares(fleet):
    """The shards of each worker that has any."""
    held = {}
    for name, member in fleet.holders().items():
        if name.startswith("shard-"):
            held.setdefault(member, set()).add(int(name.removeprefix("shard-")))
    return held


def evenly_shared(fleet, workers):
    def is_even():
        held = shares(fleet)
        return {member: len(own) for member, own in held.items()} == dict.fromkeys(workers, SHARDS // len(workers))

    wait_for(is_even, f"{len(workers)} workers to share the shards")


@pytest.mark.parametrize("store", ["redis", "cluster"])
def test_shards_follow_the_workers_and_the_incidents_are_those_of_a_replay(store, tmp_path):
    day = with_fault(records(NOON - 8, NOON + 40), "sleeping", [busy_cell()], NOON, NOON + 24)
    day = with_fault(day, "silent", [busy_cell(1)], NOON + 4, NOON + 20)
    day = with_fault(day, "outage", list(sites().values())[2], NOON + 12, NOON + 28)
    install_model(tmp_path / "data")
    with recording_webhook() as hook:
        env = {"CELLWATCH_STORAGE__SHARDS": str(SHARDS), "CELLWATCH_WEBHOOK": hook.url}
        with fleet_on(store, tmp_path, env=env) as fleet:
            first, *_ = fleet.add("worker", "api,notifier", "api,notifier")
            apis = itertools.cycle(fleet.having("api"))

            def post(start, end):
                """Each period in two halves, through different processes."""
                for period in between(day, start, end).partition_by("timestamp"):
                    for half in (period[::2], period[1::2]):
                        url, headers = f"{next(apis).url}/v1/records", {"Content-Type": "text/csv"}
                        assert fleet.http.post(url, content=as_csv(half), headers=headers, timeout=60).is_success

            evenly_shared(fleet, [first])
            post(0, NOON + 4)
            second, third = fleet.add("worker", "worker")
            post(NOON + 4, NOON + 10)
            evenly_shared(fleet, [first, second, third])
            assert fleet.get("/v1/status")["workers"] == 3

            post(NOON + 10, NOON + 16)
            wait_for(lambda: len(hook.events()) == 3, "three pages")
            sizes = Counter(shards_of(NETWORK.cells["cell_id"], SHARDS).tolist())
            for worker, own in shares(fleet).items():
                profiles = {line["shard"]: line["cells"] for line in worker.logged("Scoring with a model")}
                assert {shard: profiles[shard] for shard in own} == {shard: sizes[shard] for shard in own}

            assert first.terminate() == 0
            post(NOON + 16, NOON + 22)
            evenly_shared(fleet, [second, third])
            fleet.holders()["correlate"].kill()
            post(NOON + 22, NOON + 40)
            [last] = [worker for worker in (second, third) if worker.process.poll() is None]
            evenly_shared(fleet, [last])

            wait_for(lambda: len(hook.events()) == 6, "three resolutions")
            status = wait_for(lambda: not (status := fleet.get("/v1/status"))["backlog"] and status)
            served = [Incident(**each) for each in fleet.get("/v1/incidents", state="all")["items"]]
            assert all(node.call("DBSIZE") for node in fleet.redis_nodes)
            assert last.terminate() == 0

    assert status["records_accepted"] == status["records_scored"] == len(day) == len(History(fleet.data).read())
    assert outline(served) == outline(replay(model(), day, Settings()).incidents)
    assert sorted(hook.events()) == sorted(itertools.product(["opened", "resolved"], [each.id for each in served]))
