"""The threads and leases, in real time."""

import multiprocessing
import threading
from contextlib import closing, contextmanager

from cellwatch.config.settings import Settings
from cellwatch.notify.notifier import Notifier
from cellwatch.notify.status import receiver_states
from cellwatch.store.opening import open_store
from tests.support.notifying import notify_until_killed, post
from tests.support.redis import redis_server
from tests.support.servers import wait_for


@contextmanager
def notifier(store, **settings):
    stop = threading.Event()
    thread = threading.Thread(target=Notifier(Settings(**settings), store).run, args=(stop,))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_hanging_receiver_delays_no_other(store, hook, other_hook):
    released = threading.Event()
    other_hook.answer = lambda _: released.wait() and 200
    with notifier(store, webhook=[other_hook.url, hook.url], notify={"timeout_seconds": 60}):
        for number in range(5):
            post(store, "opened", str(number))
        wait_for(lambda: len(hook.events()) == 5, timeout=30)
        assert other_hook.events() == []
        released.set()
        wait_for(lambda: len(other_hook.events()) == 5)
    assert store.control.leases() == {}


def test_of_two_notifiers_one_delivers_and_the_other_takes_over(store, hook):
    with notifier(store, webhook=[hook.url]):
        post(store, "opened", "a")
        wait_for(hook.events)
        second = notifier(store, webhook=[hook.url])
        second.__enter__()
        post(store, "escalated", "a")
        wait_for(lambda: len(hook.events()) == 2)
        assert [state.name for state in receiver_states(Settings(), store)] == ["webhook"]
    try:
        post(store, "resolved", "a")
        wait_for(lambda: len(hook.events()) == 3)
    finally:
        second.__exit__(None, None, None)
    assert hook.events() == [("opened", "a"), ("escalated", "a"), ("resolved", "a")]


def test_a_process_killed_in_mid_request_loses_nothing(tmp_path, hook):
    settings = Settings(data=tmp_path, webhook=[hook.url])
    arrived, killed = threading.Event(), threading.Event()
    hook.answer = lambda _: (arrived.set(), killed.wait(), 503)[-1]
    process = multiprocessing.get_context("spawn").Process(target=notify_until_killed, args=(settings,))
    with closing(open_store(settings)) as store:
        post(store, "opened", "a")
        process.start()
        try:
            wait_for(arrived.is_set)
        finally:
            process.kill()
            process.join()
            killed.set()
        hook.answer = 200
        with notifier(store, webhook=[hook.url]):
            wait_for(hook.events)
    assert hook.events() == [("opened", "a")]
    assert len({request.headers["webhook-id"] for request in hook.attempts}) == 1


def test_delivery_goes_on_after_redis_restarts(tmp_path, hook, caplog):
    with (
        redis_server(tmp_path / "redis") as server,
        closing(open_store(Settings(data=tmp_path, redis=server.url))) as store,
        notifier(store, webhook=[hook.url]),
    ):
        post(store, "opened", "a")
        wait_for(lambda: store.control.counters().get("deliveries:webhook:delivered"))
        server.kill()
        wait_for(lambda: "cannot reach the store" in caplog.text)
        server.start()
        post(store, "resolved", "a")
        wait_for(lambda: len(hook.events()) == 2)
    assert hook.events() == [("opened", "a"), ("resolved", "a")]
