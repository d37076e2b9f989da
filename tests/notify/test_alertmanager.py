from datetime import UTC, datetime, timedelta

import pytest

from cellwatch.store.incidents import put_incident
from cellwatch.store.interface import Writes
from tests.support.notifying import BASE_URL, notification
from tests.support.receivers import alertmanager
from tests.support.servers import free_port, wait_for


def catch_up_with_real_time(bench):
    bench.now = datetime.now(UTC)


def test_a_real_alertmanager_pages_escalates_and_resolves(bench, hook, tmp_path, dead_address):
    with alertmanager(tmp_path, hook.url) as server:
        receiver = {"name": "am", "kind": "alertmanager", "labels": {"team": "ran", "severity": "ignored"}}
        bench.start(receivers=[receiver | {"url": [f"http://{dead_address}", f"{server.url}/"]}])
        bench.post("opened", "a")
        bench.run()
        [alert] = wait_for(lambda: hook.alerts("firing"))
        assert alert["labels"] == {
            "alertname": "CellwatchSleeping",
            "incident": "a",
            "kind": "sleeping",
            "severity": "warning",
            "cell_id": "north_7",
            "site_id": "north",
            "team": "ran",
        }
        assert alert["generatorURL"] == f"{BASE_URL}/incidents/a"
        assert alert["annotations"]["started_at"] == "2021-09-12T10:00:00"
        assert "users: 0, usually 30 to 55" in alert["annotations"]["description"]

        catch_up_with_real_time(bench)
        bench.post("escalated", "a")
        bench.run()
        assert [alert["labels"]["severity"] for alert in server.firing()] == ["critical"]
        wait_for(lambda: len(hook.alerts("firing")) == 2)

        catch_up_with_real_time(bench)
        bench.post("resolved", "a", kind="outage", cells=["north_7", "north_8"])
        bench.run()
        assert server.firing() == []
        wait_for(lambda: {alert["labels"]["severity"] for alert in hook.alerts("resolved")} == {"warning", "critical"})
    assert (bench.state("am").pending, bench.state("am-2").pending) == (3, 0)


def test_restarts_keep_an_alert_firing_without_a_new_page(bench, hook, tmp_path):
    port = free_port()
    with alertmanager(tmp_path, hook.url, port=port) as server:
        bench.start(alertmanager=[server.url])
        bench.post("opened", "a")
        bench.run()
        wait_for(lambda: hook.alerts("firing"))
        [before] = server.firing()
        bench.now += timedelta(seconds=5)
        bench.start(alertmanager=[server.url])
        bench.post("opened", "b")
        bench.run()
        after = next(alert for alert in server.firing() if alert["fingerprint"] == before["fingerprint"])
        assert after["startsAt"] == before["startsAt"]
        assert after["endsAt"] > before["endsAt"]
        wait_for(lambda: len(hook.alerts("firing")) >= 2)
        assert [alert["labels"]["incident"] for alert in hook.alerts("firing")] == ["a", "b"]
    with alertmanager(tmp_path, port=port) as server:
        assert server.firing() == []
        bench.run(60)
        assert len(server.firing()) == 2


def test_an_incident_that_came_and_went_while_it_was_down_still_reaches_people(bench, hook, tmp_path):
    bench.now -= timedelta(minutes=10)
    bench.post("opened", "a")
    bench.post("resolved", "a")
    with alertmanager(tmp_path, hook.url) as server:
        catch_up_with_real_time(bench)
        bench.start(alertmanager=[server.url])
        bench.run()
        wait_for(lambda: hook.alerts("firing"))


def test_a_newly_added_alertmanager_gets_the_incidents_that_are_open_and_paged(bench, hook):
    writes = Writes()
    for event, name, notified in [("opened", "paged", "warning"), ("opened", "held", None), ("resolved", "over", None)]:
        put_incident(writes, notification(event, name, bench.now, notified=notified).incident)
    bench.store.control.write(writes)
    bench.start(alertmanager=[hook.url])
    bench.run()
    assert {alert["labels"]["incident"] for body in hook.bodies for alert in body} == {"paged"}


@pytest.mark.parametrize("suffix", ["", "/", "/api/v2/alerts"])
def test_firing_alerts_repeat_every_minute_and_resolved_ones_for_five(bench, hook, suffix):
    began = bench.now
    times = []
    hook.answer = lambda _: times.append((bench.now - began).seconds) or 200
    bench.start(alertmanager=[f"{hook.url}/prefix{suffix}"])
    bench.run()
    bench.post("opened", "a")
    bench.run(190)
    bench.post("resolved", "a")
    bench.run(600)
    ends = [(datetime.fromisoformat(alert["endsAt"]) - began).seconds for [alert] in hook.bodies]
    assert times == [0, 60, 120, 180, 190, 240, 300, 360, 420, 480]
    assert ends == [240, 300, 360, 420, *[190] * 6]
    assert {request.path for request in hook.requests} == {"/prefix/api/v2/alerts"}
    assert bench.store.control.count("cases:alertmanager") == 0


def test_a_refused_request_does_not_stop_the_others_being_repeated(bench, hook):
    bench.start(alertmanager=[hook.url])
    for number in range(70):
        bench.post("opened", str(number))
    bench.run()
    hook.attempts.clear()
    hook.answer = 400
    bench.run(60)
    assert [len(request.json) for request in hook.attempts] == [64, 6]
