import multiprocessing
import os
import signal
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from cellwatch.maintenance import Window
from cellwatch.store.history import History
from cellwatch.store.incidents import put_window
from cellwatch.store.interface import Writes
from cellwatch.store.opening import open_store
from cellwatch.store.registry import Registry
from cellwatch.training import gate, schedule, sources
from cellwatch.training.fit import fit_spool
from cellwatch.training.schedule import TrainerRole
from cellwatch.training.spool import Spool
from cellwatch.training.status import training_status
from tests.support.servers import wait_for
from tests.support.training import START, assert_same_model, fit, history, quick_settings

DAY = 86_400
NETWORK = history(30, 24)
FIRST = NETWORK["timestamp"].min()


def days(since, until):
    return NETWORK.filter(pl.col("timestamp").is_between(FIRST + since * DAY, FIRST + until * DAY, "left"))


class Inline:
    """Stands in for the child process, whose start-up would be most of these tests' time."""

    def __init__(self, call):
        self.result = call

    def done(self):
        return True

    def stop(self):
        pass


class Service:
    def __init__(self, data, store, **training):
        self.settings = quick_settings(data=data, training=training)
        self.store, self.registry, self.history = store, Registry(data), History(data)
        self.role, self.now = TrainerRole(self.settings, store), datetime.now(UTC)

    def step(self, times=1, hours=0):
        self.now += timedelta(hours=hours)
        for _ in range(times):
            self.role.step(self.now)
        return training_status(self.store)

    def activate(self, model, hold=False):
        version = self.registry.save(model).version
        self.registry.activate(version, hold=hold)
        return version


@pytest.fixture
def real_service(tmp_path):
    with closing(open_store(quick_settings(data=tmp_path))) as store:
        service = Service(tmp_path, store)
        with closing(service.role):
            yield service


@pytest.fixture
def service(real_service, monkeypatch):
    monkeypatch.setattr(schedule, "Child", Inline)
    monkeypatch.setattr(gate, "_WANTED_FAULTS", 120)
    return real_service


@pytest.fixture(scope="module")
def old_model():
    return fit(days(0, 7))


def test_an_empty_service_trains_itself_in_another_process(real_service):
    service = real_service
    assert service.step().message == "No records are stored yet."
    service.history.write_values(days(0, 6.9))
    assert "7 days of history. It has 6." in service.step(3).message
    service.history.write_values(days(6.9, 7))
    assert service.step(2).state == "training"
    outcome = wait_for(lambda: service.step().last)
    assert (outcome.result, outcome.version) == ("promoted", service.registry.active_version())
    assert_same_model(service.registry.load(outcome.version), fit(days(0, 7)))
    assert service.store.control.counters()["trainings:promoted"] == 1
    assert not multiprocessing.active_children()


def test_a_killed_training_is_reported_and_tried_again_later(real_service):
    service = real_service
    service.history.write_values(days(0, 7))
    service.step(2)
    [child] = multiprocessing.active_children()
    os.kill(child.pid, signal.SIGKILL)
    outcome = wait_for(lambda: service.step().last)
    assert (outcome.result, "memory" in outcome.message) == ("failed", True)
    assert service.step(3).state == "waiting"
    assert service.step(hours=1).state == "training"
    service.role.close()
    assert not multiprocessing.active_children()
    assert service.registry.versions() == []


def test_gaps_and_stray_dates_are_not_history(service):
    stray = days(0, 1).head(1).with_columns(pl.col("timestamp") + 900 * DAY)
    for part in (days(0, 2), days(9, 11), stray):
        service.history.write_values(part)
    assert "It has 4." in service.step(3).message


def test_it_waits_for_a_backfill_but_not_for_ever(service):
    service.history.write_values(days(0, 7))
    for day in (7, 8, 9):
        service.history.write_values(days(day, day + 1))
        assert service.step().state == "waiting"
    service.history.write_values(days(10, 11))
    assert service.step(hours=0.02).state == "training"


def test_retraining_takes_new_data_and_a_rest(service, old_model):
    old = service.activate(old_model)
    service.history.write_values(days(0, 13))
    assert service.step(3).message == "Retraining is due after 24 more hours of data."
    service.history.write_values(days(13, 15))
    assert "rest_minutes" in service.step(3).message
    outcome = service.step(3, hours=2).last
    assert (outcome.result, outcome.version) == ("promoted", service.registry.active_version()), outcome.message
    assert service.registry.versions() == [old, outcome.version]
    assert service.registry.describe(outcome.version).last == FIRST + 14 * DAY - 3600

    service.role = TrainerRole(service.settings, service.store)
    assert service.step(3, hours=2).message == "Retraining is due after 168 more hours of data."


def test_a_rejected_candidate_changes_nothing_and_another_follows_a_day_later(service, old_model):
    old = service.activate(old_model)
    service.history.write_values(days(0, 14).with_columns(pl.col("cqi_mean") + 8, pl.col("users") * 30))
    service.history.write_values(days(13, 15))
    status = service.step(4, hours=2)
    assert (status.last.result, service.registry.versions()) == ("rejected", [old])
    assert "held-out day" in status.last.message
    assert status.message == "Retraining is due after 24 more hours of data."


def test_a_rollback_holds_until_it_is_released(service, old_model):
    old = service.activate(old_model, hold=True)
    service.history.write_values(days(0, 15))
    assert service.step(3, hours=99).state == "held"
    service.registry.activate(old)
    assert service.step(2).state == "training"


def test_a_rollback_during_training_stands(service, old_model):
    older, _ = service.activate(old_model), service.activate(old_model)
    service.history.write_values(days(0, 15))
    assert service.step(2, hours=2).state == "training"
    service.registry.activate(older, hold=True)
    assert service.step().last.result == "superseded"
    assert service.registry.active_version() == older


def test_it_can_be_turned_off(service, tmp_path):
    service.history.write_values(days(0, 15))
    assert Service(tmp_path, service.store, automatic=False).step(3).state == "off"


def test_maintenance_is_not_learned(service):
    cell = NETWORK["cell_id"][0]
    writes = Writes()
    put_window(writes, Window(id="w", start=START + timedelta(1), end=START + timedelta(3), cells=[cell]))
    service.store.control.write(writes)
    service.history.write_values(days(0, 7))
    model = service.registry.load(service.step(3).last.version)
    assert model.records == days(0, 7).height - 48


def test_what_was_chosen_by_hand_carries_over(service):
    chosen = {"model": "gmm", "components": 3, "warnings_per_day": 2}
    service.activate(fit(days(0, 7), training=chosen, kpis={"users": {"least_change": 0.3}}))
    service.history.write_values(days(0, 15))
    info = service.registry.describe(service.step(3, hours=2).last.version)
    assert info.choices == {"training": chosen | {"components": 2}, "kpis": {"users": {"least_change": 0.3}}}
    assert (info.groups[0].options.model, info.groups[0].kpis[0].least_change) == ("gmm", 0.3)


def test_history_read_in_shards_gives_the_model_of_its_latest_days(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_PIECE_VALUES", 8_000)
    History(tmp_path).write_values(days(0, 9))
    settings, spool = quick_settings(data=tmp_path, training={"days": 7}), Spool()
    intake = sources.Source(settings).spool_history(spool)
    assert intake.conventions.offsets is False
    assert_same_model(fit_spool(spool, settings, intake.conventions), fit(days(2, 9)))


@pytest.mark.parametrize("stored_offset", [None, 0])
def test_a_zone_set_later_applies_to_stored_records(tmp_path, stored_offset):
    zoned = history(3, 7, timezone="Asia/Kolkata")
    written = pl.col("timestamp") + (19_800 if stored_offset is None else 0)
    History(tmp_path).write_values(zoned.with_columns(written, utc_offset=pl.lit(stored_offset, pl.Int32)))
    settings, spool = quick_settings(data=tmp_path, timezone="Asia/Kolkata"), Spool()
    intake = sources.Source(settings).spool_history(spool)
    assert intake.conventions.timezone == "Asia/Kolkata"
    assert_same_model(fit_spool(spool, settings, intake.conventions), fit(zoned))
