"""The commands that write reports, and their files in a real browser."""

import json

import polars as pl
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from cellwatch.cli.main import app
from cellwatch.errors import InputError
from tests.support.browser import PHONE, chromium, drawn_charts, overflow, watched_page
from tests.support.network import DAY, NOON, busy_cell, records, sites, with_fault
from tests.support.service import as_csv, cellwatch

CELL = "a/<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    batch = with_fault(records(-8 * DAY, DAY), "sleeping", [busy_cell()], NOON, NOON + 12)
    cells = [cell for cells in list(sites().values())[:2] for cell in cells]
    batch = batch.filter(pl.col("cell_id").is_in(cells), pl.col("timestamp") % 3600 == 0)
    path = tmp_path_factory.mktemp("export") / "export.csv"
    path.write_bytes(as_csv(batch.with_columns(pl.col("cell_id").replace({busy_cell(): CELL}))))
    return path


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_analyze_needs_no_option_and_leaves_one_file(browser, export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "carries no traffic since 2026-03-18 12:00" in cellwatch("analyze", export).stdout
    [report] = tmp_path.iterdir()

    with watched_page(browser, report.as_uri(), viewport=PHONE, offline=True) as page:
        page.goto(report.as_uri())
        first = page.locator("details").first
        expect(first.locator("summary")).to_contain_text(f"Cell {CELL} carried no traffic")
        expect(first).to_contain_text("18 Mar 2026, 12:00 network local time")
        band, _, observed = drawn_charts(page)[0]
        assert observed["y"][observed["x"].index("2026-03-18 13:00")] == 0 < band["y"][0]

        page.locator(".heat a").nth(1).click()
        expect(page.locator("#cell-2")).to_have_attribute("open", "")
        page.get_by_text("The model", exact=True).click()
        assert drawn_charts(page)[-1][0]["type"] == "heatmap"
        assert overflow(page) <= 0
        assert page.locator("img").count() == 0


def test_train_score_and_evaluate_write_reports(browser, export, tmp_path):
    data = ["--data", tmp_path / "data"]
    run("train", export, *data, "--report", tmp_path / "train.html")
    run("score", export, *data, "--out", tmp_path / "scores.csv", "--report", tmp_path / "score.html")
    figures = tmp_path / "figures.json"
    run("evaluate", export, "--no-peers", "--seeds", 1, "--out", figures, "--report", tmp_path / "evaluate.html")

    with watched_page(browser, tmp_path.as_uri(), offline=True) as page:
        page.goto((tmp_path / "train.html").as_uri())
        assert len(drawn_charts(page)) == 4
        expect(page.get_by_role("region", name="KPI catalogue")).to_contain_text("erab_drop_rate")
        page.goto((tmp_path / "evaluate.html").as_uri())
        shipped = json.loads(figures.read_text())["outcomes"][0]["shipped"]
        assert drawn_charts(page)[-1][0]["x"] == list(shipped["by_kind"].values())
    assert "carried no traffic" in (tmp_path / "score.html").read_text("utf-8")


def test_one_period_gets_a_report_that_judges_nothing(tmp_path):
    (tmp_path / "one.csv").write_text("timestamp,cell_id,users\n2026-03-18 12:00,a,3\n2026-03-18 12:00,b,41\n")
    result = run("analyze", tmp_path / "one.csv", "--out", tmp_path / "out.html")
    assert "Nothing was judged" in result.output
    assert '"Highest">41<p class="muted small">b</p>' in (tmp_path / "out.html").read_text("utf-8")


def test_a_report_never_replaces_its_input_and_a_bad_path_is_refused_first(export, tmp_path):
    before = export.read_bytes()
    with pytest.raises(InputError, match="Refusing to overwrite"):
        run("analyze", export, "--out", export)
    assert export.read_bytes() == before
    with pytest.raises(InputError, match="folder that exists"):
        run("train", export, "--data", tmp_path / "data", "--report", tmp_path / "nowhere" / "out.html")
    assert not list(tmp_path.iterdir())
