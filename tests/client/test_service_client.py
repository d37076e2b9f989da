"""Retries and errors, against a scripted server: the real one cannot be made to fail on cue."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cellwatch.client.service import ServiceClient
from cellwatch.config.settings import Settings
from cellwatch.errors import CellwatchError, InputError, NotFoundError, UnavailableError


@contextmanager
def scripted(monkeypatch, *replies):
    """Yields a client, the Authorization header of each request, and the waits between them."""
    requests, waits, script = [], [], list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.headers["Authorization"])
            status, headers = script.pop(0)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps({"detail": f"said {status}"}).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.setattr("cellwatch.client.service.time.sleep", waits.append)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with ServiceClient(Settings(port=server.server_port, token="secret"), patience=30) as client:
            yield client, requests, waits
        server.shutdown()


def test_a_busy_service_is_given_the_time_it_asks_for(monkeypatch):
    with scripted(monkeypatch, (503, {"Retry-After": "7"}), (502, {}), (200, {})) as (client, requests, waits):
        assert client.get("/x") == {"detail": "said 200"}
    assert (requests, waits) == (["Bearer secret"] * 3, [7, 0.5])


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((500, {}), UnavailableError),
        ((503, {"Retry-After": "60"}), UnavailableError),
        ((422, {}), InputError),
        ((404, {}), NotFoundError),
        ((401, {}), CellwatchError),
    ],
)
def test_a_post_is_not_repeated_where_that_is_unsafe_or_useless(monkeypatch, reply, error):
    with scripted(monkeypatch, reply) as (client, requests, _), pytest.raises(error, match=f"said {reply[0]}"):
        client.post("/x")
    assert len(requests) == 1
