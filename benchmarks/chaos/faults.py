"""The faults. Each lasts as long as its block, and ends as it would in life: nobody repairs the service."""

import signal
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from cellwatch.store.registry import Registry


@dataclass(frozen=True)
class Fault:
    name: str
    strikes: str
    """Two faults can come together if this differs."""
    seconds: tuple[float, float]
    inject: Callable


def _victim(run, role):
    """Of the processes with this role, one that is at work."""
    prefixes = {"worker": ("shard-", "correlate"), "notifier": ("notify:",), "trainer": ("trainer",)}.get(role, ())
    at_work = [member for name, member in sorted(run.holders.items()) if name.startswith(prefixes)]
    return run.chance.choice(at_work or run.fleet.having(role))


@contextmanager
def _killed(role, run):
    _victim(run, role).kill()
    yield


@contextmanager
def _terminated(run):
    run.exit_codes.append(run.chance.choice(run.fleet.members).terminate())
    yield


@contextmanager
def _stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def _frozen(role, run):
    return _stopped(_victim(run, role).process)


@contextmanager
def _redis_restarted(run):
    node = run.chance.choice(run.fleet.redis_nodes)
    node.kill()
    yield
    node.start()


def _redis_unreachable(run):
    """Worse than a refused connection: a write whose sender has timed out is applied afterwards."""
    return _stopped(run.chance.choice(run.fleet.redis_nodes).process)


@contextmanager
def _redis_full(run):
    node = run.chance.choice(run.fleet.redis_nodes)
    node.call("CONFIG", "SET", "maxmemory", 1)
    yield
    node.call("CONFIG", "SET", "maxmemory", 0)


@contextmanager
def _disk_full(run):
    with run.disk.full(run.fleet.members):
        yield
        if run.fleet.redis and run.is_alone:
            pages = len(run.hook.requests)
            run.until(lambda: len(run.hook.requests) > pages, "a page while the disk is full")


@contextmanager
def _model_corrupted(run):
    """The workers and an API process are killed too, or nothing would read the file."""
    folder = run.fleet.data / "models"
    files = [folder / "active.json", *sorted((folder / Registry(run.fleet.data).active_version()).iterdir())]
    with (path := run.chance.choice(files)).open("r+b") as file:
        if run.chance.random() < 0.5:
            file.truncate(path.stat().st_size // 2)
        else:
            file.seek(path.stat().st_size // 2)
            file.write(bytes(16))
    for member in [*run.fleet.having("worker"), _victim(run, "api")]:
        member.kill()
    yield


@contextmanager
def _receiver_hangs(run):
    released = threading.Event()
    run.hook.answer = lambda _: released.wait() and 503
    try:
        yield
    finally:
        run.hook.answer = 200
        released.set()


_ROLES = ("api", "worker", "notifier", "trainer")
FAULTS = [
    *(Fault(f"kill -9: {role}", "process", (0.1, 1.5), partial(_killed, role)) for role in _ROLES),
    Fault("SIGTERM", "process", (0.1, 1), _terminated),
    # Each for longer than its lease, or than the client waits.
    *(Fault(f"frozen: {role}", "process", (7, 9), partial(_frozen, role)) for role in _ROLES[:3]),
    Fault("corrupt model file", "process", (0.1, 1), _model_corrupted),
    Fault("Redis restarted", "redis", (0.2, 2), _redis_restarted),
    Fault("Redis unreachable", "redis", (5.5, 8), _redis_unreachable),
    Fault("Redis at maxmemory", "redis", (1.5, 4), _redis_full),
    Fault("full disk", "disk", (3, 5), _disk_full),
    Fault("receiver hangs", "receiver", (2, 4), _receiver_hangs),
]


def faults_for(store):
    return [fault for fault in FAULTS if store != "sqlite" or fault.strikes != "redis"]


def schedule(store, count, chance):
    """Rounds of one fault, or of two at once. Every kind comes about as often as any other."""
    kinds, faults = faults_for(store), []
    while len(faults) < count:
        faults += chance.sample(kinds, len(kinds))
    rounds = []
    for fault in faults[:count]:
        if rounds and len(rounds[-1]) == 1 and rounds[-1][0].strikes != fault.strikes and chance.random() < 0.5:
            rounds[-1].append(fault)
        else:
            rounds.append([fault])
    return rounds
