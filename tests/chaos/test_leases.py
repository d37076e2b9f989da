"""Who does the work when a process is at fault, in real time."""

import threading
import time
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest

from cellwatch.config.settings import Settings
from cellwatch.notify import notifier, upkeep
from cellwatch.notify.status import receiver_states
from cellwatch.pipeline.trouble import failures
from cellwatch.serve import leases
from cellwatch.serve.duty import Duty, Periodic
from cellwatch.store.interface import StoreUnavailableError
from cellwatch.store.opening import open_store
from tests.support.notifying import post
from tests.support.receivers import recording_webhook
from tests.support.servers import wait_for


@pytest.fixture
def store(tmp_path):
    with closing(open_store(Settings(data=tmp_path))) as store:
        yield store


@pytest.fixture
def hook():
    with recording_webhook() as recorder:
        yield recorder


@pytest.fixture
def cleanup(store, hook):
    with ExitStack() as stack:
        yield stack


def worker(store, cleanup, work):
    shards = {f"shard-{n}": lambda stopping, n=n: Periodic(lambda: work(n), 0.01, stopping) for n in range(2)}
    own = leases.Leases(store.control, shards, {})
    cleanup.callback(own.close, time.monotonic() + 120)
    cleanup.callback(own.stop)
    return own


def no_volume(_):
    raise OSError("The volume is not mounted")


def test_a_worker_that_keeps_failing_says_why_and_leaves_its_shards_to_another(store, cleanup, monkeypatch):
    monkeypatch.setattr(leases, "_PATIENCE_SECONDS", 0.2)
    broken, done = worker(store, cleanup, no_volume), set()
    told = "Failing, and being retried (shard-0, shard-1): The volume is not mounted"
    wait_for(lambda: broken.beat() or failures(store.control.leases()) == [told], "the failure to show", 20)

    sound = worker(store, cleanup, done.add)
    wait_for(lambda: broken.beat() or sound.beat() or done == {0, 1}, "the sound worker to have both", 20)
    assert broken.failing()

    sound.stop()
    sound.close(time.monotonic() + 20)
    broken.beat()
    assert {"shard-0", "shard-1"} <= store.control.leases().keys()


@pytest.mark.parametrize("errors", [[OSError], 4 * [StoreUnavailableError]])
def test_neither_a_long_rebuild_nor_the_stores_failures_are_held_against_a_worker(cleanup, errors):
    errors, rebuilding = list(errors), threading.Event()

    def make_stage(stopping):
        if errors:
            raise errors.pop()
        rebuilding.set()
        stopping.wait()
        return Periodic(lambda: None, 0, stopping)

    duty = Duty("shard-0", make_stage)
    cleanup.callback(duty.stop)
    wait_for(rebuilding.is_set)
    assert duty.failure
    assert duty.failed_for < 0.1


def run_notifier(store, hook, cleanup):
    one = notifier.Notifier(Settings(webhook=[hook.url]), store)
    duty = Duty("notifier", lambda stopping: Periodic(lambda: one.run(stopping), 0, stopping))
    cleanup.callback(duty.join, time.monotonic() + 120)
    cleanup.callback(duty.stop)


def test_a_notifier_that_failed_starts_again_with_one_thread_for_each_receiver(store, hook, cleanup, monkeypatch):
    mishaps = [ZeroDivisionError, ZeroDivisionError]

    def tidy(*_):
        if mishaps:
            raise mishaps.pop()

    monkeypatch.setattr(upkeep, "tidy", tidy)
    run_notifier(store, hook, cleanup)
    wait_for(lambda: not mishaps)
    post(store, "opened", "a")
    wait_for(hook.events)
    assert [thread.name for thread in threading.enumerate()].count("notify-webhook") == 1


class CutOff:
    """A store whose leases cannot be renewed for now, as a frozen process finds it."""

    def __init__(self, store):
        self.control, self._control, self.is_cut = self, store.control, False

    def __getattr__(self, name):
        if name == "acquire" and self.is_cut:
            raise StoreUnavailableError
        return getattr(self._control, name)


def test_a_notifier_that_lost_its_lease_in_mid_request_brings_back_nothing_delivered(store, hook, cleanup, monkeypatch):
    monkeypatch.setattr(notifier, "_LEASE", timedelta(seconds=1))
    monkeypatch.setattr(notifier, "_RENEW_SECONDS", 0.1)
    arrived, thawed, first = threading.Event(), threading.Event(), CutOff(store)
    cleanup.callback(thawed.set)
    hook.answer = lambda _: 200 if arrived.is_set() else (arrived.set(), thawed.wait(), 503)[-1]
    post(store, "opened", "a")
    post(store, "resolved", "a")
    with ExitStack() as frozen:
        run_notifier(first, hook, frozen)
        wait_for(arrived.is_set)
        first.is_cut = True
        run_notifier(store, hook, cleanup)
        wait_for(lambda: store.control.counters().get("deliveries:webhook:delivered") == 2)
        thawed.set()
    assert [state.pending for state in receiver_states(Settings(), store)] == [0]
