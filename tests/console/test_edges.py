"""An empty service, awkward names, tokens and bad requests."""

import json
from html import unescape

import polars as pl
import pytest
from playwright.sync_api import expect

from cellwatch.config.settings import Settings
from cellwatch.records.conventions import Conventions
from cellwatch.store.registry import Registry
from cellwatch.training.fit import fit_model
from tests.support.browser import PHONE, drawn_charts, overflow, watched_page
from tests.support.network import DAY, NOON, busy_cell, records, sites, with_fault
from tests.support.servers import wait_for
from tests.support.service import serving

expect.set_options(timeout=60_000)

CELL = "Net=1/../<img src=x onerror=alert(1)>?#%41&amp;" + "x" * 60
KPI = "users </script><a href=x>%{y}</a>"
READER = [{"name": "viewer", "token": "only-reads", "scopes": ["read"]}]


def renamed(batch):
    kept = [cell for cells in list(sites().values())[:3] for cell in cells]
    names = {busy_cell(0): CELL, busy_cell(1): ".."}
    chosen = batch.filter(pl.col("cell_id").is_in(kept)).with_columns(pl.col("cell_id").replace(names))
    return chosen.select("timestamp", "utc_offset", "cell_id", "site_id", "group", "users").rename({"users": KPI})


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    env = {"CELLWATCH_TOKEN": "does-all", "CELLWATCH_ACCESS__TOKENS": json.dumps(READER)}
    with serving(tmp_path_factory.mktemp("edges") / "data", env=env) as started:
        started.http.headers["Authorization"] = "Bearer does-all"
        started.when_empty = {path: started.http.get(path) for path in ("/", "/incidents", "/worst-cells", "/model")}
        registry = Registry(started.data)
        model = fit_model(renamed(records(-7 * DAY, 0)), Settings(), Conventions(offsets=False))
        registry.activate(registry.save(model).version)
        started.untried_model = started.http.get("/model")
        started.post(renamed(with_fault(records(0, NOON + 8), "sleeping", [busy_cell(0)], NOON, NOON + 8)))
        started.drained()
        wait_for(lambda: "Usual range" in started.http.get("/cells/?id=..").text, "the archive")
        yield started


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_an_empty_service_says_what_to_do(service):
    assert all(reply.status_code == 200 for reply in service.when_empty.values())
    assert f"cellwatch train history.csv --data {service.data}" in service.when_empty["/"].text
    assert "No model is active" in service.when_empty["/model"].text


def test_a_model_is_drawn_before_any_record_is_stored(service):
    assert "From the model alone" in service.untried_model.text
    assert service.untried_model.text.count('<script type="application/json">') == 4


def test_names_stay_text_in_pages_links_and_charts(browser, service):
    [incident] = service.incidents("open", cell=CELL)
    with watched_page(browser, service.url, base_url=service.url, viewport=PHONE) as page:
        page.goto(f"/incidents/{incident['id']}")
        sign_in(page, "does-all")
        expect(page.get_by_role("heading", level=1)).to_contain_text(CELL)
        expect(page.locator("figcaption h3").first).to_have_text(KPI)
        drawn_charts(page)
        assert overflow(page) <= 0

        plot = page.locator(".js-plotly-plot").last
        plot.evaluate("plot => Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: plot.data[0].x.length - 1}])")
        expect(plot.locator(".hoverlayer")).to_contain_text(KPI)
        assert page.locator("main img, .plot a").count() == 0

        page.locator("#lead").get_by_role("link", name=CELL).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Cell {CELL}")
        page.goto("/search?q=..")
        expect(page.get_by_role("heading", level=1)).to_have_text("Cell ..")


def test_a_reader_signs_in_sees_no_actions_and_signs_out(browser, service):
    [incident] = service.incidents("open", cell=CELL)
    with watched_page(browser, service.url, base_url=service.url, tolerated=["403"]) as page:
        page.goto(f"/incidents/{incident['id']}")
        sign_in(page, "a guess")
        expect(page.get_by_role("alert")).to_contain_text("not a token")
        sign_in(page, "only-reads")
        expect(page.locator("#respond")).to_contain_text("may read, but not act")
        assert page.locator("main button").count() == 0
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto("/")
        expect(page.get_by_label("Token")).to_be_visible()


def test_an_action_from_another_site_changes_nothing(service):
    [incident] = service.incidents("open", cell=CELL)
    path = f"/incidents/{incident['id']}/verdict"
    assert (
        service.http.post(path, data={"verdict": "false"}, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    )
    assert service.incidents("open", cell=CELL)[0]["verdict"] is None


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/incidents/nothing", 404, "There is no incident 'nothing'"),
        ("/incidents?kind=odd", 400, "kind: Input should be"),
        ("/incidents?cursor=odd", 400, "cursor"),
        ("/cells/nobody", 404, "No cell 'nobody'"),
        ("/cells/?id=..&days=0", 400, "days: Input should be greater"),
        ("/cells/?id=..&from=2026-03-19T00:00&to=2026-03-18T00:00", 400, "start before it ends"),
        ("/cells/?id=..&from=0001-01-01T00:00", 400, "between the years"),
        ("/cells/?id=..&from=1990-01-01T00:00", 400, "at most 1,000 days"),
        ("/cells/?id=..&from=2025-01-01T00:00&to=2025-01-02T00:00", 200, "No records in this range"),
        ("/search?q=(%5B", 200, "No such cell or site"),
        ("/model?group=odd", 404, "no group 'odd'"),
        ("/static/odd.js", 404, "There is no file"),
    ],
)
def test_a_bad_address_gets_a_page_that_explains(service, path, status, words):
    reply = service.http.get(path)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert words in unescape(reply.text)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "Name some cells"),
        ({"cells": "a", "everywhere": "on"}, "but not both"),
        ({"cells": "a", "end": "2026-03-17T00:00"}, "Expected end to be after start"),
        ({"cells": "a", "start": "soon"}, "start: Input should be"),
    ],
)
def test_a_refused_window_keeps_what_was_typed(service, fields, words):
    form = {"start": "2026-03-18T00:00", "end": "2026-03-19T00:00", "reason": "typed with care"}
    reply = service.http.post("/maintenance", data=form | fields)
    assert reply.status_code == 400
    assert words in reply.text
    assert "typed with care" in reply.text
    assert service.http.get("/v1/maintenance").json()["items"] == []


def test_an_oversized_form_is_refused(service):
    assert "Content-Length of at most" in service.http.post("/signin", data={"token": "x" * (1 << 20)}).text
