"""Local receivers: a recording HTTP server, a recording mail server and a real Alertmanager."""

import email
import email.policy
import json
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.servers import free_port, program, running, wait_for


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    status: int = 200

    @property
    def json(self):
        return json.loads(self.body)


class Recorder:
    """`answer` is a status, or a function from a Request to a status or to (status, headers, body)."""

    def __init__(self):
        self.url = ""
        self.answer = 200
        self.attempts = []

    @property
    def requests(self):
        """Those that were accepted."""
        return [request for request in list(self.attempts) if request.status < 300]

    @property
    def bodies(self):
        return [request.json for request in self.requests]

    def events(self):
        """(event, incident id) of each accepted cellwatch webhook."""
        return [(body["event"], body["incident"]["id"]) for body in self.bodies]

    def alerts(self, status):
        """The alerts with this status in what an Alertmanager has sent here."""
        return [alert for body in self.bodies for alert in body["alerts"] if alert["status"] == status]


@contextmanager
def _serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def recording_webhook(port=0):
    recorder = Recorder()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
            answer = recorder.answer(request) if callable(recorder.answer) else recorder.answer
            request.status, reply_headers, reply = answer if isinstance(answer, tuple) else (answer, {}, b"ok")
            recorder.attempts.append(request)
            with suppress(OSError):
                self.send_response(request.status)
                for name, value in {"Content-Length": len(reply), **reply_headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with _serving(ThreadingHTTPServer(("127.0.0.1", port), Handler)) as bound:
        recorder.url = f"http://127.0.0.1:{bound}"
        yield recorder


@contextmanager
def recording_mail_server():
    """Yields its port and the list of messages that it has received."""
    messages = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"QUIT"):
                    self.wfile.write(b"221 bye\r\n")
                    return
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    text = b"".join(part.removeprefix(b".") for part in iter(self.rfile.readline, b".\r\n"))
                    messages.append(email.message_from_bytes(text, policy=email.policy.default))
                self.wfile.write(b"250 ok\r\n")

    with _serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)) as port:
        yield port, messages


@dataclass
class Alertmanager:
    url: str

    def firing(self):
        return httpx.get(f"{self.url}/api/v2/alerts").json()


@contextmanager
def alertmanager(folder, webhook_url=None, *, port=None, config=None):
    """A real Alertmanager that passes each alert on to `webhook_url` within a second or so, or that runs `config`."""
    port = port or free_port()
    folder = folder / f"alertmanager-{port}"
    folder.mkdir(exist_ok=True)
    if config is None:
        route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        hooks = [{"url": webhook_url, "send_resolved": True}] if webhook_url else []
        config = folder / "alertmanager.yml"
        config.write_text(json.dumps({"route": route, "receivers": [{"name": "hook", "webhook_configs": hooks}]}))
    command = [
        program("prometheus-alertmanager", "alertmanager"),
        f"--config.file={config}",
        f"--storage.path={folder}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    with running(command, port, folder / "log"):
        url = f"http://127.0.0.1:{port}"
        wait_for(lambda: httpx.get(f"{url}/-/ready").is_success, "Alertmanager to be ready")
        yield Alertmanager(url)
