"""Local servers stand in for PagerDuty, Slack and a mail relay."""

import base64
import hmac
import logging
import re
from datetime import UTC, datetime

import pytest
from apprise.plugins.slack import NotifySlack
from hypothesis import given
from hypothesis import strategies as st

from cellwatch.notify.status import deliveries, receiver_states
from cellwatch.notify.wording import inert
from tests.support.notifying import BASE_URL
from tests.support.receivers import recording_mail_server

HOSTILE = "<!channel> @here [x](https://evil.example) *bold* <b>\r\nBcc: x@evil.example"


@pytest.mark.parametrize(("secret", "key"), [("plain", b"plain"), ("whsec_AAEC", b"\0\1\2")])
def test_a_webhook_is_signed(bench, hook, secret, key):
    bench.start(webhook=[hook.url], notify={"webhook_secret": secret})
    bench.post("opened", "a/b", summary=HOSTILE)
    bench.run()
    [request] = hook.requests
    signed = f"{request.headers['webhook-id']}.{int(bench.now.timestamp())}.".encode() + request.body
    assert request.headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    assert request.headers["webhook-timestamp"] == str(int(bench.now.timestamp()))
    assert list(request.json) == ["event", "incident"]
    assert request.json["incident"]["url"] == f"{BASE_URL}/incidents/a%2Fb"
    assert request.json["incident"]["summary"] == HOSTILE


def test_redirects_are_not_followed(bench, hook, other_hook):
    hook.answer = lambda _: (307, {"Location": other_hook.url}, b"")
    chat = {"name": "chat", "kind": "apprise", "url": hook.url.replace("http", "json")}
    bench.start(webhook=[hook.url], receivers=[chat])
    bench.post("opened", "a")
    bench.run()
    assert (len(hook.attempts), other_hook.attempts) == (2, [])
    assert "final URL" in bench.state("webhook").last_error


def pagerduty(hook):
    return [{"name": "pd", "kind": "pagerduty", "routing_key": "k" * 32, "url": f"{hook.url}/v2/enqueue"}]


def test_pagerduty_hears_only_of_critical_incidents(bench, hook):
    hook.answer = 202
    bench.start(receivers=pagerduty(hook))
    for event in ("opened", "acknowledged", "resolved"):
        bench.post(event, "mild")
    for event in ("opened", "escalated", "acknowledged", "resolved"):
        bench.post(event, "a", summary="小区" * 900, cells=[f"cell-{number}" for number in range(50_000)])
    bench.run()
    assert [(b["event_action"], b["dedup_key"], b["routing_key"]) for b in hook.bodies] == [
        (action, "cellwatch-a", "k" * 32) for action in ("trigger", "acknowledge", "resolve")
    ]
    payload = hook.bodies[0]["payload"]
    assert (payload["severity"], payload["source"], payload["class"]) == ("critical", "north_7", "sleeping")
    assert 1000 < len(payload["summary"].encode()) <= 1024
    assert len(hook.requests[0].body) < 10_000
    assert hook.bodies[0]["links"][0]["href"] == f"{BASE_URL}/incidents/a"


@pytest.mark.parametrize(("reply", "retried"), [(b"Event object is invalid", False), (b"Invalid routing key", True)])
def test_pagerduty_400_is_final_unless_the_key_is_wrong(bench, hook, reply, retried):
    hook.answer = lambda _: (400, {}, reply)
    bench.start(receivers=pagerduty(hook))
    bench.post("opened", "a", severity="critical")
    bench.run()
    hook.answer = 202
    bench.run(60)
    assert (len(hook.requests), bench.count("pd", "dropped")) == ((1, 0) if retried else (0, 1))


def test_slack_gets_users_text_as_text(bench, hook, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", hook.url)
    bench.start(receivers=[{"name": "slack", "kind": "apprise", "url": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazk"}])
    bench.post("opened", "a", summary=HOSTILE, subject=HOSTILE, cells=["north_7", HOSTILE])
    bench.run()
    [message] = hook.bodies[0]["attachments"]
    text = message["title"] + message["text"]
    assert not re.search(r"[<@*\[]|https://evil", text)
    assert f"\n{BASE_URL}/incidents/a\n" in text
    assert "Cells: north_7, " in text


@given(st.text(st.sampled_from("<>@*_~`[]()|\\:/ a\n\r\u2028") | st.characters()))
def test_inert_text_is_one_line_with_no_markup(text):
    line = inert(text)
    assert len(line.splitlines()) <= 1
    assert not re.search(r"[<>@*~`\[\]|\\]|://|\b_|_\b", line)


def mail(port, **route):
    url = f"mailto://127.0.0.1:{port}?from=cellwatch@example.com&to=noc@example.com&mode=insecure"
    return [{"name": "mail", "kind": "apprise", "url": url, **route}]


def test_mail_is_plain_text(bench):
    with recording_mail_server() as (port, messages):
        bench.start(receivers=mail(port))
        bench.post("opened", "a", subject=HOSTILE, impact={"users_lost": 41.2})
        bench.run()
    [message] = messages
    assert message["Subject"].startswith("Warning: sleeping, ")
    assert (message["Bcc"], message.get_content_type()) == (None, "text/plain")
    assert "Lost: 41 users" in message.get_content()


def test_the_digest_comes_once_a_day_at_local_time_and_survives_restarts(bench):
    bench.now = datetime(2025, 3, 29, 12, tzinfo=UTC)
    with recording_mail_server() as (port, messages):
        settings = {"receivers": mail(port, digest="08:00"), "timezone": "Europe/Madrid"}
        bench.start(**settings)
        for number in range(25):
            bench.post("opened", f"w{number}", summary=f"Warning {number}", impact={"cell_hours": number})
        bench.post("resolved", "w24", summary="Warning 24", impact={"cell_hours": 24})
        bench.post("opened", "urgent", severity="critical")
        bench.run()
        assert [message["Subject"] for message in messages] == ["Critical: sleeping, north_7"]

        # The clocks go forward that night, so 08:00 is 06:00 UTC.
        bench.now = datetime(2025, 3, 30, 5, 59, tzinfo=UTC)
        bench.start(**settings)
        bench.run()
        assert len(messages) == 1
        bench.run(60)
        assert messages[1]["Subject"] == "Daily digest: 25 warnings"
        bench.start(**settings)
        bench.run(2 * 86400, step=6 * 3600)
    assert len(messages) == 2
    lines = [line for line in messages[1].get_content().splitlines() if line]
    assert lines[:4] == [
        "Since 2025-03-29 13:00 CET: 25 sleeping.",
        "Warning 24 (recovered)",
        f"{BASE_URL}/incidents/w24",
        "Warning 23 (open)",
    ]
    assert lines[-1].startswith("And 5 more")


def test_secrets_stay_out_of_logs_and_status(bench, hook, dead_address, caplog):
    caplog.set_level(logging.DEBUG)
    hook.answer = lambda request: (500, {"Location": request.path}, request.path.encode() + request.body)
    live = hook.url.removeprefix("http://")
    receivers = [
        {"name": "pd", "kind": "pagerduty", "routing_key": "HUSH", "url": hook.url},
        {"name": "hook", "kind": "webhook", "url": hook.url, "secret": "HUSH", "token": "HUSH"},
        {"name": "chat", "kind": "apprise", "url": [f"json://u:HUSH@{host}/HUSH" for host in (live, dead_address)]},
    ]
    bench.start(webhook=[f"http://u:HUSH@{host}/HUSH?k=HUSH" for host in (live, dead_address)], receivers=receivers)
    bench.post("opened", "a", severity="critical")
    bench.run()
    states = receiver_states(bench.settings, bench.store)
    assert [state.last_error.split(":")[0][:14] for state in states] == [
        "HTTP 500",
        "cannot connect",
        *["HTTP 500 Inter"] * 3,
        "cannot connect",
    ]
    ours = [vars(record) for record in caplog.records if record.name.startswith("cellwatch")]
    assert len(ours) == 6
    assert "HUSH" not in f"{states} {deliveries(bench.store, 'a')} {ours}"
    # pytest also listens to loggers that do not propagate, which a real log never hears.
    heard = [record for record in caplog.records if logging.getLogger(record.name.split(".")[0]).propagate]
    assert "HUSH" not in str([record.getMessage() for record in heard])
