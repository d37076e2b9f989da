"""The real `cellwatch` command and service, as separate processes."""

import io
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx

from cellwatch.records.export import iso_timestamps, write_csv
from tests.support.servers import free_port, running, wait_for

COMMAND = [sys.executable, "-m", "cellwatch"]
# Tests cannot wait three seconds at every pause, and do not want the service to retrain behind their backs.
QUICK = {"CELLWATCH_INCIDENTS__HOLD_SECONDS": "0.5", "CELLWATCH_TRAINING__AUTOMATIC": "false"}


def cellwatch(*arguments, env=None, check=True):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {}), check=False
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def as_csv(batch):
    body = io.BytesIO()
    write_csv(iso_timestamps(batch.drop("group")), body)
    return body.getvalue()


class Service:
    def __init__(self, data, options, env):
        self.data, self.port = data, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = data.parent / f"serve-{self.port}.log"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self._command = [*COMMAND, "serve", "--data", data, "--port", self.port, *options]
        self._env, self._stack = os.environ | QUICK | env, ExitStack()

    def start(self):
        self.process = self._stack.enter_context(running(self._command, self.port, self.log, env=self._env))

    def kill(self):
        self._stack.close()

    def post(self, batch):
        reply = self.http.post("/v1/records", content=as_csv(batch), headers={"Content-Type": "text/csv"})
        assert reply.status_code == 202, reply.text
        return reply.json()

    def post_periods(self, batch):
        for period in batch.partition_by("timestamp", maintain_order=True):
            self.post(period)

    def status(self):
        return self.http.get("/v1/status").raise_for_status().json()

    def drained(self):
        return wait_for(lambda: (status := self.status())["backlog"] == 0 and status, "the backlog to drain", 120)

    def incidents(self, state="all", **filters):
        reply = self.http.get("/v1/incidents", params={"state": state, "limit": 1000, **filters})
        return reply.raise_for_status().json()["items"]


@contextmanager
def serving(data, *options, env=None):
    service = Service(data, options, env or {})
    try:
        service.start()
        yield service
    finally:
        service.http.close()
        service.kill()
