"""What the guard assumes of browsers, checked in Chromium."""

import socket
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs

import pytest
import uvicorn
from playwright.sync_api import sync_playwright
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route

from cellwatch.access.guard import Guard
from cellwatch.access.sessions import sign_in, sign_out
from cellwatch.config.settings import Settings
from tests.support.servers import program

SETTINGS = Settings(token="secret")


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def buttons(origin):
    return HTMLResponse(
        f"<a href='{origin}/incident'>open</a><script>document.title = 'inline script ran'</script>"
        f"<form method=post action='{origin}/act'><button>act</button><button formaction=/signout>leave</button></form>"
    )


def small_console(actors):
    async def signin(request):
        if request.method == "GET":
            return HTMLResponse("<form method=post><input name=token></form>")
        token = parse_qs((await request.body()).decode())["token"][0]
        return sign_in(request, SETTINGS, token, request.query_params["next"])

    routes = [
        Route("/signin", signin, methods=["GET", "POST"]),
        Route("/signout", lambda _: sign_out(), methods=["POST"]),
        Route("/incident", lambda _: buttons("")),
        Route("/act", lambda request: actors.append(request.state.actor) or HTMLResponse("done"), methods=["POST"]),
    ]
    return Guard(Starlette(routes=routes), SETTINGS)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program("chromium"), args=[offline]).new_page()


def test_a_session_follows_links_from_other_sites_but_not_their_forms(page):
    def click(text):
        with page.expect_navigation() as navigation:
            page.get_by_text(text).click()
        return navigation.value.status, page.url.removeprefix(console)

    actors = []
    with serving(small_console(actors)) as port:
        console = f"http://127.0.0.1:{port}"
        page.goto(f"{console}/incident")
        page.fill("input", "secret")
        page.press("input", "Enter")
        page.wait_for_url(f"{console}/incident")
        assert (page.title(), page.evaluate("document.cookie")) == ("", "")
        assert click("act") == (200, "/act")

        with serving(Starlette(routes=[Route("/", lambda _: buttons(console))])) as other_port:
            # Another port is the same site to a cookie, and another name is not.
            for other in (f"http://127.0.0.1:{other_port}", f"http://localhost:{other_port}"):
                page.goto(other)
                assert click("act") == (403, "/act")
                page.goto(other)
                assert click("open") == (200, "/incident")

        assert click("leave") == (200, "/signin")
        page.goto(f"{console}/incident")
        assert "/signin" in page.url
    assert actors == ["admin"]
