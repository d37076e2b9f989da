"""Several real `cellwatch serve` processes that share a store and a data folder."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx

from cellwatch.config.settings import Settings
from cellwatch.store.opening import open_store
from tests.support.redis import redis_cluster, redis_server
from tests.support.servers import free_port, wait_for
from tests.support.service import COMMAND, QUICK

EVERY_ROLE = "api,worker,notifier,trainer"


class Member:
    def __init__(self, roles, fleet):
        self.roles, self.port = roles.split(","), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = fleet.folder / f"{'-'.join(self.roles)}-{self.port}.log"
        self._command = [*COMMAND, "serve", "--data", str(fleet.data), "--port", str(self.port)]
        self._env = os.environ | QUICK | fleet.env | {"CELLWATCH_ROLE": roles}
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(self._command, stdout=output, stderr=output, env=self._env)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        """Returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def logged(self, message):
        lines = [json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{")]
        return [line for line in lines if line["message"] == message]


class Fleet:
    def __init__(self, folder, data, redis_nodes, env):
        self.folder, self.data, self.redis_nodes, self.members = folder, data, redis_nodes, []
        self.redis = redis_nodes[0].url if redis_nodes else None
        self.env = env | ({"CELLWATCH_REDIS": self.redis} if self.redis else {})
        self.http = httpx.Client(timeout=5, trust_env=False)

    def add(self, *each_ones_roles):
        added = [Member(roles, self) for roles in each_ones_roles]
        self.members += added
        wait_for(lambda: all(map(self.is_ready, added)), "the processes to be ready", 180)
        return added

    def having(self, role):
        return [member for member in self.members if role in member.roles]

    def is_ready(self, member):
        with suppress(httpx.HTTPError):
            return self.http.get(f"{member.url}/readyz").is_success
        return False

    def get(self, path, **params):
        return self.http.get(self.having("api")[0].url + path, params=params).raise_for_status().json()

    def store(self):
        return closing(open_store(Settings(data=self.data, redis=self.redis)))

    def holders(self):
        """The member that holds each lease, if it is a living one."""
        by_pid = {str(member.process.pid): member for member in self.members if member.process.poll() is None}
        with self.store() as store:
            pids = {name: holder.partition("/")[2].partition("/")[0] for name, holder in store.control.leases().items()}
        return {name: by_pid[pid] for name, pid in pids.items() if pid in by_pid}


@contextmanager
def fleet_on(store, folder, *, data=None, env=None, redis_options=()):
    """An empty fleet. `store` is "sqlite", "redis" or "cluster"."""
    with ExitStack() as stack:
        nodes = []
        if store == "cluster":
            nodes = stack.enter_context(redis_cluster(folder / "redis", *redis_options))
        elif store == "redis":
            nodes = [stack.enter_context(redis_server(folder / "redis", *redis_options))]
        fleet = Fleet(folder, data or folder / "data", nodes, env or {})
        try:
            yield fleet
        finally:
            fleet.http.close()
            for member in fleet.members:
                member.kill()
