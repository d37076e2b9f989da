import time
from datetime import timedelta

import pytest

from cellwatch.notify import ledger, upkeep
from cellwatch.notify.status import deliveries
from cellwatch.store.files import NewerFormatError
from cellwatch.store.interface import Document, Writes


def test_events_arrive_once_and_in_order_across_a_restart(bench, hook):
    bench.start(webhook=[hook.url])
    for event in ("opened", "acknowledged", "escalated"):
        bench.post(event, "a")
    bench.run()
    bench.start(webhook=[hook.url])
    bench.run(120)
    bench.post("resolved", "a")
    bench.run()
    assert hook.events() == [("opened", "a"), ("escalated", "a"), ("resolved", "a")]
    assert [(d.event, d.outcome) for d in deliveries(bench.store, "a")] == [
        (event, "delivered") for event in ("opened", "escalated", "resolved")
    ]
    assert bench.count("webhook", "delivered") == 3
    assert bench.store.control.count(ledger.cases("webhook")) == 0
    assert bench.store.control.read("outbox", 0) == []


@pytest.mark.parametrize("status", [503, 500, 429, 404, 401, 400, 302])
def test_ten_minutes_down_lose_nothing(bench, hook, status):
    hook.answer = status
    bench.start(webhook=[hook.url])
    for event, incident in [("opened", "a"), ("opened", "b"), ("escalated", "a"), ("resolved", "a")]:
        bench.post(event, incident)
    bench.run(600)
    state = bench.state("webhook")
    assert (state.pending, state.last_success) == (4, None)
    assert state.last_error.startswith(f"HTTP {status}")
    assert bench.now - state.failing_since == bench.now - state.waiting_since == timedelta(minutes=10)
    assert 20 <= len(hook.attempts) == bench.count("webhook", "failed") <= 26

    hook.answer = 200
    bench.run(60)
    assert [event for event, incident in hook.events() if incident == "a"] == ["opened", "escalated", "resolved"]
    assert len(hook.events()) == 4
    assert (bench.state("webhook").pending, bench.state("webhook").failing_since) == (0, None)
    assert bench.count("webhook", "dropped") == 0


def test_correcting_a_url_delivers_what_was_waiting(bench, hook, dead_address):
    bench.start(webhook=[f"http://{dead_address}/"])
    bench.post("opened", "a")
    bench.run(60)
    assert "cannot connect" in bench.state("webhook").last_error
    bench.start(webhook=[hook.url])
    bench.run()
    assert hook.events() == [("opened", "a")]


def test_a_refused_message_holds_up_no_other_and_is_given_up_in_the_end(bench, hook):
    hook.answer = lambda request: 400 if request.json["incident"]["id"] == "poison" else 200
    bench.start(webhook=[hook.url])
    bench.post("opened", "poison")
    for number in range(5):
        bench.post("opened", f"good-{number}")
        bench.run()
        assert hook.events()[-1] == ("opened", f"good-{number}")
        bench.run(300, step=100)
    assert bench.state("webhook").pending == 0
    assert [(d.outcome, d.reason) for d in deliveries(bench.store, "poison")] == [("dropped", "HTTP 400 Bad Request")]


def test_retry_after_is_honoured(bench, hook):
    hook.answer = lambda _: (429, {"Retry-After": "95"}, b"")
    bench.start(webhook=[hook.url])
    bench.post("opened", "a")
    bench.run(90)
    assert len(hook.attempts) == 1
    bench.run(10)
    assert len(hook.attempts) == 2


def test_after_a_long_absence_only_what_is_relevant_arrives(bench, hook):
    bench.start(webhook=[hook.url])
    bench.post("opened", "told")
    bench.run()
    hook.answer = 503
    for incident in ("over", "worse"):
        bench.post("opened", incident)
    for incident in ("told", "over", "worse"):
        bench.post("escalated", incident)
    bench.run(7200, step=600)
    for incident in ("told", "over"):
        bench.post("resolved", incident)
    hook.answer = 200
    bench.run(60)
    assert hook.events() == [("opened", "told"), ("opened", "worse"), ("resolved", "told")]
    assert hook.bodies[1]["incident"]["severity"] == "critical"
    assert bench.count("webhook", "dropped") == 5


def test_an_opening_that_may_have_arrived_is_resolved_however_late(bench, hook):
    hook.answer = lambda _: time.sleep(0.3) or 200
    bench.start(webhook=[hook.url], notify={"timeout_seconds": 0.05})
    bench.post("opened", "a")
    bench.run()
    assert bench.state("webhook").last_error == "no answer in time"
    bench.post("resolved", "a")
    bench.now += timedelta(hours=5)
    hook.answer = 200
    bench.start(webhook=[hook.url])
    bench.run()
    assert ("resolved", "a") in hook.events()


def test_a_dead_receiver_holds_a_bounded_queue_and_never_the_outbox(bench, dead_address):
    bench.start(webhook=[f"http://{dead_address}/"])
    for number in range(100):
        bench.post("opened", str(number))
        bench.post("resolved", str(number))
        bench.run(1200, step=1200)
    assert bench.store.control.read("outbox", 0) == []
    assert bench.store.control.count(ledger.cases("webhook")) == 3
    assert bench.count("webhook", "dropped") == 2 * 97


def test_the_first_receiver_gets_what_was_due_before_the_notifier_started(bench, hook):
    bench.post("opened", "a")
    bench.start(webhook=[hook.url])
    bench.run()
    assert hook.events() == [("opened", "a")]


@pytest.mark.parametrize("had_a_receiver", [False, True])
def test_a_new_receiver_gets_no_history(bench, hook, other_hook, had_a_receiver):
    before = {"webhook": [other_hook.url]} if had_a_receiver else {}
    bench.start(**before)
    for event, incident in [("opened", "old"), ("resolved", "old"), ("opened", "ongoing")]:
        bench.post(event, incident)
    bench.run()
    assert bench.store.control.read("outbox", 0) == []
    bench.start(**before, receivers=[{"name": "new", "kind": "webhook", "url": hook.url}])
    bench.post("resolved", "ongoing")
    bench.post("opened", "fresh")
    bench.run()
    assert hook.events() == [("opened", "fresh")]


def test_a_receiver_left_out_of_the_settings_keeps_its_place_for_a_day(bench, hook):
    bench.start(webhook=[hook.url])
    bench.start()
    bench.post("opened", "a")
    bench.run(600)
    bench.start(webhook=[hook.url])
    bench.run()
    assert hook.events() == [("opened", "a")]

    bench.start()
    bench.post("opened", "b")
    bench.run(90_000, step=90_000)
    assert bench.store.control.read("outbox", 0) == []
    assert bench.store.control.count(ledger.cases("webhook")) == bench.store.control.count(ledger.ACCOUNTS) == 0


def test_an_unreadable_entry_is_counted_and_passed(bench, hook):
    bench.start(webhook=[hook.url])
    bench.store.control.write(Writes(appends=[("outbox", b"{")]))
    bench.post("opened", "a")
    bench.run()
    assert (hook.events(), bench.count("webhook", "dropped")) == ([("opened", "a")], 1)


def test_only_the_latest_deliveries_are_kept(bench, hook, monkeypatch):
    monkeypatch.setattr(upkeep, "_DELIVERIES_KEPT", 2)
    bench.start(webhook=[hook.url])
    for incident in "abc":
        bench.post("opened", incident)
        bench.run(10)
    assert [len(deliveries(bench.store, incident)) for incident in "abc"] == [0, 1, 1]


def test_state_from_a_later_release_is_refused(bench, hook):
    bench.store.control.write(Writes(puts=[(ledger.ACCOUNTS, Document("webhook", b'{"format": 2}'))]))
    with pytest.raises(NewerFormatError):
        bench.start(webhook=[hook.url])


def test_routes_by_severity_kind_and_region(bench, hook):
    routes = {"paged": {"severity": "critical"}, "outages": {"kinds": ["outage"]}, "east": {"regions": ["east"]}}
    receivers = [{"name": n, "kind": "webhook", "url": f"{hook.url}/{n}", **route} for n, route in routes.items()]
    bench.start(receivers=receivers)
    bench.post("opened", "grows", region="east")
    bench.post("opened", "down", kind="outage", region="west")
    bench.post("opened", "feed", kind="feed")
    bench.post("escalated", "grows", region="east")
    bench.run()
    # A resolution follows its opening, though it no longer matches the route.
    for incident in ("grows", "down", "feed"):
        bench.post("resolved", incident, kind="anomaly", severity="warning")
    bench.run()
    seen = {name: [] for name in routes}
    for request, (event, incident) in zip(hook.requests, hook.events(), strict=True):
        seen[request.path[1:]].append(f"{event} {incident}")
    assert seen == {
        "paged": ["opened grows", "resolved grows"],
        "outages": ["opened down", "resolved down"],
        "east": ["opened grows", "opened feed", "escalated grows", "resolved grows", "resolved feed"],
    }
