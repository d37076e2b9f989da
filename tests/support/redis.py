"""A real redis-server, and a real three-node Redis Cluster."""

from contextlib import ExitStack, contextmanager

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.servers import free_port, program, running, wait_for

SLOTS = 16384


class RedisServer:
    """A server that keeps its port and its files when it is killed and started again."""

    def __init__(self, folder, options, password=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://:{password}@127.0.0.1:{self.port}" if password else f"redis://127.0.0.1:{self.port}"
        self.process = None
        self._folder = folder
        self._password = password
        self._running = ExitStack()
        self._command = [program("redis-server"), "--bind", "127.0.0.1", "--port", self.port, "--dir", folder]
        self._command += ["--save", "", "--appendonly", "yes", "--appendfsync", "always", *options]
        self._command += ["--requirepass", password] if password else []

    def start(self):
        self.process = self._running.enter_context(running(self._command, self.port, self._folder / "redis.log"))
        wait_for(self._is_loaded, "Redis to load its data")

    def kill(self):
        self._running.close()

    def call(self, *command):
        options = {"password": self._password, "retry": Retry(NoBackoff(), 0), "protocol": 2}
        with redis.Redis("127.0.0.1", self.port, **options) as client:
            return client.execute_command(*command)

    def _is_loaded(self):
        return not self.call("INFO", "persistence")["loading"]


@contextmanager
def redis_server(folder, *options, password=None):
    """A durable server, unless `options` (such as "--appendonly", "no") say otherwise."""
    server = RedisServer(folder, options, password)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@contextmanager
def redis_cluster(folder, *options):
    """Three primaries, as a list of servers. The `url` of any of them names the cluster."""
    with ExitStack() as stack:
        nodes, buses = [], []
        for number in range(3):
            buses.append(free_port())
            clustered = ("--cluster-enabled", "yes", "--cluster-port", buses[-1], *options)
            node = stack.enter_context(redis_server(folder / f"node{number}", *clustered))
            node.call("CLUSTER", "ADDSLOTSRANGE", number * SLOTS // 3, (number + 1) * SLOTS // 3 - 1)
            node.call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            for other, bus in zip(nodes, buses, strict=False):
                node.call("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
            nodes.append(node)
        wait_for_cluster(nodes)
        yield nodes


def wait_for_cluster(nodes):
    wait_for(lambda: all(b"cluster_state:ok" in node.call("CLUSTER", "INFO") for node in nodes), "the cluster to form")
