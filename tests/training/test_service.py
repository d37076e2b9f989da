"""The life cycle in a real `cellwatch serve`."""

import polars as pl

from cellwatch.simulation.counters import KPIS
from cellwatch.simulation.faults import apply_fault
from cellwatch.store.registry import Registry
from tests.support.servers import wait_for
from tests.support.service import cellwatch, serving
from tests.support.training import FEW_KPIS, history

HOUR, DAY = 3600, 86_400
TIME = pl.col("timestamp")
SCHEDULE = {"AUTOMATIC": "true", "REST_MINUTES": "0", "COMPONENTS": "2", "WARNINGS_PER_DAY": "0.2"}


def test_it_trains_itself_and_retrains_in_mid_fault_and_rolls_back(tmp_path):
    network = history(30, 16, kpis=[*FEW_KPIS, "ul_volume_mb"])
    first = network["timestamp"].min()
    cell = network.group_by("cell_id").agg(pl.mean("users")).sort("users")["cell_id"][-1]
    network = apply_fault(network, KPIS, HOUR, "traffic_loss", [cell], first + 10 * DAY, first + 16 * DAY, strength=0.6)

    def between(since, until):
        # One KPI gives way to another after the first model.
        records = network.filter(TIME.is_between(first + since * DAY, first + until * DAY, "left"))
        return records.drop("cqi_mean" if since >= 7 else "ul_volume_mb")

    def open_ids():
        service.drained()
        return {incident["id"]: incident["cells"] for incident in service.incidents("open")}

    data = tmp_path / "data"
    registry = Registry(data)
    with serving(data, env={f"CELLWATCH_TRAINING__{name}": value for name, value in SCHEDULE.items()}) as service:
        service.post(between(0, 7))
        old = wait_for(lambda: (service.status()["training"] or {}).get("last"), "a first model", 120)["version"]
        wait_for(lambda: service.status()["model_version"] == old)
        service.post(between(7, 15))
        before = open_ids()
        assert [cell] in before.values()

        outcome = wait_for(
            lambda: (last := service.status()["training"]["last"])["version"] != old and last, timeout=120
        )
        assert outcome["result"] == "promoted", outcome
        assert "ul_volume_mb" in registry.describe(registry.active_version()).groups[0].inputs
        wait_for(lambda: service.status()["model_version"] == outcome["version"])
        service.post(between(15, 15.5))
        assert open_ids() == before

        cellwatch("models", "activate", old, "--data", data)
        wait_for(lambda: service.status()["training"]["state"] == "held")
        service.post(between(15.5, 16))
        assert open_ids() == before
