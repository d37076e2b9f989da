"""The compose file's services as local processes, fed by its demo and scraped by a real Prometheus."""

import json
import math
import re
import signal

import httpx
import pytest
import yaml

from tests.support.compose import ROLES, ROOT, LocalStack
from tests.support.servers import wait_for

DASHBOARDS = [json.loads(path.read_text()) for path in sorted((ROOT / "deploy/grafana/dashboards").glob("*.json"))]
QUERIES = {
    f"{board['uid']}: {panel['title']}: {target['refId']}": target["expr"]
    for board in DASHBOARDS
    for panel in board["panels"]
    for target in panel["targets"]
}


def prometheus(stack, path, **params):
    reply = httpx.get(f"{stack.url('prometheus')}/api/v1/{path}", params=params).json()
    assert reply["status"] == "success", reply
    return reply["data"]


def values(stack, expression):
    found = (float(series["value"][1]) for series in prometheus(stack, "query", query=expression)["result"])
    return [value for value in found if math.isfinite(value)]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("compose")) as stack:
        stack.up("redis", "alertmanager", *ROLES, "prometheus")
        # A rate needs a sample from before the records.
        wait_for(lambda: values(stack, "sum(up)") == [len(ROLES)], "every role to be scraped")
        demo = stack.launch("demo")

        def played():
            assert demo.poll() is None, stack.log("demo").read_text()
            return "Records keep coming" in stack.log("demo").read_text()

        wait_for(played, "the demo's faults", timeout=240)
        yield stack


def test_the_demo_pages_through_alertmanager(stack):
    def site_alerts():
        return httpx.get(f"{stack.url('alertmanager')}/api/v2/alerts", params={"filter": 'kind="site"'}).json()

    [alert] = wait_for(site_alerts, "the site's alert")
    assert alert["receivers"] == [{"name": "pager"}]
    assert alert["generatorURL"] == f"http://localhost:8000/incidents/{alert['labels']['incident']}"


def test_prometheus_can_only_read(stack):
    url, headers = stack.url("api"), {"Authorization": f"Bearer {stack.secrets['METRICS_TOKEN']}"}
    assert httpx.get(f"{url}/metrics").status_code == 401
    assert httpx.post(f"{url}/v1/records", headers=headers, json={}).status_code == 403


def test_every_panel_has_data(stack):
    variables = {each["name"]: each["query"] for board in DASHBOARDS for each in board["templating"].get("list", [])}
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variables["group"]).groups()
    [group] = wait_for(lambda: prometheus(stack, f"label/{label}/values", **{"match[]": metric}), "a group")
    for name, expression in QUERIES.items():
        filled = expression.replace("$__rate_interval", "10m").replace("$__range", "6h").replace("$group", group)
        wait_for(lambda filled=filled: values(stack, filled), f"data in {name}", timeout=20)


@pytest.mark.parametrize("title", ["Critical", "Opened in this range", "Anomalous records, over an hour"])
def test_the_faults_show_on_the_network_dashboard(stack, title):
    expression = QUERIES[f"cellwatch-network: {title}: A"].replace("$__range", "6h")
    wait_for(lambda: sum(values(stack, expression)) > 0, f"{title} to rise", timeout=20)


def test_the_rules_read_metrics_that_exist_and_find_the_service_healthy(stack):
    groups = yaml.safe_load((ROOT / "deploy/prometheus/rules.yml").read_text())["groups"]
    for rule in (rule for group in groups for rule in group["rules"]):
        for selector in re.findall(r"cellwatch_\w+(?:\{[^}]*\})?", rule["expr"]):
            wait_for(lambda selector=selector: values(stack, selector), selector, timeout=20)
        wait_for(lambda rule=rule: not values(stack, rule["expr"]), f"{rule['alert']} to be quiet", timeout=20)
    assert [group["name"] for group in prometheus(stack, "rules")["groups"]] == ["cellwatch"]


def test_the_docs_list_every_metric(stack):
    headers = {"Authorization": f"Bearer {stack.secrets['METRICS_TOKEN']}"}
    exported = re.findall(
        r"^# TYPE cellwatch_(\w+)", httpx.get(f"{stack.url('api')}/metrics", headers=headers).text, re.M
    )
    documented = re.findall(r"`(\w+)", (ROOT / "docs/monitoring.md").read_text())
    assert len(exported) > 20
    assert {name for name in exported if not name.endswith("_created")} <= set(documented)


def test_the_roles_log_no_error_or_secret_and_stop_cleanly(stack):
    for role in ROLES:
        stack.processes[role].send_signal(signal.SIGTERM)
    for role in ROLES:
        assert stack.processes[role].wait(60) == 0
        assert not stack.is_healthy(role)
        log = stack.log(role).read_text()
        assert not re.search(r'"level": ?"error"|Traceback', log, re.IGNORECASE), log
        assert not any(secret in log for secret in stack.secrets.values())
