"""Chromium, with an account of everything that a page should not have done."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import program

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_ALL_DRAWN = "() => [...document.querySelectorAll('.chart')].every(c => !c.checkVisibility() || c.querySelector('svg'))"
PHONE = {"width": 360, "height": 740}


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, home, *, tolerated=(), **options):
    """Fails on a script's error, a console error, a dialog, or a request outside `home`."""
    faults = []
    with browser.new_context(**options) as context:
        context.set_default_timeout(90_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: None if sent.url.startswith((home, "data:")) else faults.append(sent.url))
        yield page
    assert [fault for fault in faults if not any(words in fault for words in tolerated)] == []


def drawn_charts(page):
    """The traces of each chart that can be seen, once all are drawn."""
    while not page.evaluate(_ALL_DRAWN):
        page.wait_for_timeout(50)
    return page.evaluate("() => [...document.querySelectorAll('.js-plotly-plot')].map(plot => plot.data)")


def overflow(page):
    return page.evaluate("() => document.documentElement.scrollWidth - innerWidth")
