import pytest
from typer.testing import CliRunner

from cellwatch.cli.main import app
from cellwatch.errors import InputError, NotFoundError, UnavailableError
from tests.support.receivers import alertmanager
from tests.support.servers import wait_for


def notify_test(*arguments):
    return CliRunner().invoke(app, ["notify", "test", *map(str, arguments)])


def test_each_receiver_is_tried_and_reported(hook, other_hook, dead_address, tmp_path):
    with alertmanager(tmp_path, other_hook.url) as server:
        dead = f"http://{dead_address}/HUSH"
        result = notify_test("--webhook", hook.url, "--webhook", dead, "--alertmanager", server.url)
        wait_for(lambda: other_hook.alerts("firing"))
    assert [event for event, _ in hook.events()] == ["opened", "resolved"]
    assert [line.split()[:3] for line in result.output.splitlines()] == [
        ["webhook", "webhook", "accepted"],
        ["webhook-2", "webhook", "failed:"],
        ["alertmanager", "alertmanager", "accepted"],
    ]
    assert isinstance(result.exception, UnavailableError)
    assert "HUSH" not in result.output


def test_receivers_can_be_picked_by_name(hook, other_hook):
    both = "--webhook", hook.url, "--webhook", other_hook.url
    assert notify_test("webhook-2", "--critical", *both).exit_code == 0
    assert (hook.bodies, other_hook.bodies[0]["incident"]["severity"]) == ([], "critical")
    assert isinstance(notify_test("slack", *both).exception, NotFoundError)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ('kind = "webhook"', "needs a url"),
        ('kind = "pagerduty"\nurl = "URL"', "needs a routing_key"),
        ('kind = "webhook"\nurl = "HUSH"', "expected a URL"),
        ('kind = "apprise"\nurl = "nonesuch://HUSH"', "expected an Apprise URL"),
        ('kind = "webhook"\nurl = "URL"\nsecret = "whsec_HUSH!"', "base64"),
        ('kind = "webhook"\nurl = "URL"\ntoken = "HUSH\\nX: y"', "printable"),
        ('kind = "webhook"\nurl = "URL"\ndigest = "08:00"', "digest is for apprise"),
        ('kind = "webhook"\nurl = "URL"\nkinds = ["outages"]', "'outage'"),
        ('kind = "alertmanager"\nurl = "URL"\nlabels = {"a.b" = "c"}', "pattern"),
        ('kind = "webhook"\nurl = "URL"\n[[receivers]]\nname = "x"\nkind = "webhook"\nurl = "URL"', "its own name"),
    ],
)
def test_a_bad_receiver_is_refused_without_showing_its_secrets(tmp_path, hook, lines, complaint):
    config = tmp_path / "cellwatch.toml"
    config.write_text('[[receivers]]\nname = "x"\n' + lines.replace("URL", f"{hook.url}/HUSH"))
    error = notify_test("--config", config).exception
    assert isinstance(error, InputError)
    assert complaint in str(error)
    assert "HUSH" not in str(error)
