"""What on-call does, in a real browser against the real service."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, drawn_charts, overflow, watched_page
from tests.support.network import NOON, iso, records, sites, with_fault

expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser, scene):
    with watched_page(browser, scene.service.url, base_url=scene.service.url, timezone_id="Asia/Tokyo") as opened:
        yield opened


def test_from_a_notifications_link_to_a_saved_verdict(page, scene):
    incident = scene.incident(scene.dropping)
    [link] = {alert["generatorURL"] for body in scene.pages.bodies for alert in body if incident["id"] in str(alert)}
    page.goto(link)

    expect(page.get_by_role("heading", level=1)).to_have_text(f"Cell {scene.dropping}: high erab_drop_rate")
    expect(page.locator("#lead")).to_contain_text("18 Mar 2026, 12:00 network local time")
    expect(page.locator("#timeline")).to_contain_text("Opened: delivered to alertmanager")
    drops, *_, score = ({trace["name"]: trace for trace in chart} for chart in drawn_charts(page))
    noon = drops["Observed"]["x"].index("2026-03-18 12:00")
    assert drops["Observed"]["y"][noon + 1] > max(filter(None, drops["Usual range"]["y"]))
    assert score["Score"]["y"][-1] > score["warning"]["y"][0] > score["Score"]["y"][noon - 1]
    shade = page.evaluate("() => document.querySelector('.js-plotly-plot').layout.shapes[0]")
    assert "2026-03-18 11:45" < shade["x0"] < "2026-03-18 12:00" < "2026-03-18 14:45" < shade["x1"]
    assert set(page.locator(".heat .name").all_inner_texts()) == set(sites()[incident["site"]])

    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#lead")).to_contain_text("Acknowledged")
    page.get_by_label("Cause").fill("<b>backhaul</b>")
    page.keyboard.press("Enter")
    expect(page.locator("#timeline")).to_contain_text("Cause: <b>backhaul</b>")
    assert scene.incident(scene.dropping)["verdict"] is None
    page.get_by_role("button", name="Real fault").click()
    expect(page.get_by_role("button", name="Real fault")).to_have_attribute("aria-pressed", "true")

    saved = scene.incident(scene.dropping)
    assert (saved["verdict"], saved["cause"], saved["acknowledged_by"]) == ("real", "<b>backhaul</b>", "local")


def test_the_overview_ranks_by_impact_and_the_keyboard_finds_a_cell(page, scene):
    page.goto("/")
    links = [link.get_attribute("href") for link in page.locator("#open .what a").all()]
    assert links == [f"/incidents/{each['id']}" for each in scene.service.incidents("open")]
    assert len(links) == 4
    assert {scene.asleep, scene.dropping} <= set(page.locator(".heat .name").all_inner_texts())

    page.keyboard.press("/")
    page.keyboard.type(scene.asleep.lower())
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Cell {scene.asleep}")
    expect(page.locator(".incidents")).to_contain_text("carries no traffic")
    page.get_by_role("combobox", name="KPI").select_option("cqi_mean")
    page.get_by_label("From").fill("2026-03-18T06:00")
    page.get_by_label("To", exact=True).fill("2026-03-18T07:00")
    with page.expect_navigation():
        page.get_by_role("button", name="Show").click()
    sent = records(24, 28).filter(cell_id=scene.asleep)["cqi_mean"]
    assert drawn_charts(page)[0][-1]["y"] == pytest.approx(sent.to_list(), rel=1e-5)


def test_every_page_fits_a_dark_phone(browser, scene):
    paths = ["/", "/incidents", f"/incidents/{scene.incident(scene.site)['id']}", "/worst-cells", "/maintenance"]
    paths += [f"/search?q={scene.site}", "/model"]
    with watched_page(browser, scene.service.url, viewport=PHONE, color_scheme="dark") as page:
        for path in paths:
            assert page.goto(scene.service.url + path).ok
            charts = drawn_charts(page)
            assert overflow(page) <= 0, path
        assert [chart[0].get("type", "scatter") for chart in charts] == ["box", "box", "scatter", "heatmap"]

        line = "() => document.querySelector('.js-plotly-plot').data[0].line.color"
        in_the_dark = page.evaluate(line)
        page.get_by_role("button", name="Switch between light and dark").click()
        expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
        expect(page.locator(".box").first).not_to_have_css("stroke", in_the_dark)


def test_the_api_docs_work_offline(page):
    page.goto("/docs")
    expect(page.locator("[data-path='/v1/records']")).to_be_visible()


def test_maintenance_from_an_incident_and_from_its_own_page(page, scene):
    page.goto(f"/incidents/{scene.incident(scene.site)['id']}")
    page.get_by_role("button", name="Mark as maintenance").click()
    expect(page.locator("#lead")).to_contain_text("It pages nobody")
    [window] = scene.service.http.get("/v1/maintenance").json()["items"]
    assert (window["start"], window["end"]) == (iso(NOON), iso(NOON + 12 + 8))
    assert sorted(window["cells"]) == sorted(sites()[scene.site])

    page.goto("/maintenance")
    page.get_by_label("Reason").fill("new antennas")
    page.get_by_role("textbox", name="Cells").fill("a, b\nc")
    page.get_by_role("button", name="Add window").click()
    row = page.get_by_role("row", name=re.compile("new antennas"))
    expect(row).to_contain_text("In force")
    row.get_by_role("button", name="End now").click()
    expect(row).to_contain_text("Over")
    assert ["a, b", "c"] in [each["cells"] for each in scene.service.http.get("/v1/maintenance").json()["items"]]


def test_accepting_a_new_normal(page, scene):
    page.goto(f"/incidents/{scene.incident(scene.idle)['id']}")
    page.get_by_role("button", name="This is the new normal").click()
    expect(page.locator("#lead")).to_contain_text("Rebaselined")
    page.goto("/worst-cells")
    expect(page.locator("section", has_text="Got worse")).to_contain_text(scene.idle)


def test_the_overview_refreshes_itself_and_says_when_it_cannot(browser, scene):
    with watched_page(browser, scene.service.url, tolerated=["ERR_CONNECTION_REFUSED"]) as page:
        page.goto(scene.service.url)
        [newly] = [cells[0] for cells in list(sites().values())[4:5]]
        page.get_by_role("link", name="Past incidents").focus()
        scene.service.post(with_fault(records(NOON + 12, NOON + 14), "outage", [newly], NOON + 12, NOON + 14))
        expect(page.locator("#open")).to_contain_text(f"Cell {newly} is down")
        expect(page.get_by_role("link", name="Past incidents")).to_be_focused()
        expect(page.locator("#stale")).to_be_hidden()
        scene.service.kill()
        expect(page.locator("#stale")).to_be_visible()
        scene.service.start()
