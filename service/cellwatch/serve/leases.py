"""Sharing out the work among processes.

A lease only spares two processes the same work. What keeps the result right is that each commit checks its offset.
"""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from cellwatch.errors import UnavailableError
from cellwatch.pipeline.trouble import show_failure
from cellwatch.serve.duty import Duty, Stage
from cellwatch.store.interface import Partition

TTL = timedelta(seconds=6)
_WORKER = "worker:"
_PATIENCE_SECONDS = 20.0
_ASIDE_SECONDS = 120.0

MakeStage = Callable[[threading.Event], Stage]
logger = logging.getLogger(__name__)


class Leases:
    """Takes a fair share of `shards`, and any of `singles` that nobody holds, and runs a duty for each.

    A worker whose duties keep failing stands aside for a while if there are others, since the fault may be its own.
    """

    def __init__(self, control: Partition, shards: Mapping[str, MakeStage], singles: Mapping[str, MakeStage]) -> None:
        self._control, self._shards, self._singles = control, shards, singles
        self._me = f"{_machine()}/{os.getpid()}/{uuid.uuid4().hex[:8]}"
        self._duties: dict[str, Duty] = {}
        self._leaving: dict[str, Duty] = {}
        self._aside_until = 0.0

    def failing(self) -> list[str]:
        if time.monotonic() < self._aside_until:
            return ["worker"]
        return [duty.name for duty in list(self._duties.values()) if duty.failure]

    def stop(self) -> None:
        for duty in self._duties.values():
            duty.stop()

    def close(self, deadline: float) -> None:
        duties = self._duties | self._leaving
        for duty in duties.values():
            duty.join(deadline)
        with suppress(UnavailableError):
            for name in [*duties, _WORKER + self._me]:
                self._control.release(name, self._me)

    def beat(self) -> None:
        held = self._living_leases()
        for name, duty in list(self._leaving.items()):
            if not duty.is_running:
                self._control.release(name, self._me)
                del self._leaving[name]
        for name, duty in list(self._duties.items()):
            if not self._control.acquire(name, self._me, TTL):
                self._leave(name, "Lost a lease")
            elif failure := duty.failure:
                show_failure(self._control, name, failure)

        others = {holder for name, holder in held.items() if name.startswith(_WORKER)} - {self._me}
        if self._shards and self._stands_aside(can=bool(others)):
            self._control.release(_WORKER + self._me, self._me)
            for name in list(self._duties):
                self._leave(name, "Leaving work that keeps failing to another worker")
            return
        if self._shards:
            self._control.acquire(_WORKER + self._me, self._me, TTL)

        quota = self._quota(sorted({self._me, *others}))
        for name in [name for name in self._duties if name in self._shards][quota:]:
            self._leave(name, "Handing a shard to another worker")
        for name, make_stage in {**self._singles, **self._shards}.items():
            has_room = name in self._singles or sum(mine in self._shards for mine in self._duties) < quota
            is_free = name not in held and name not in self._duties and name not in self._leaving
            if has_room and is_free and self._control.acquire(name, self._me, TTL):
                self._duties[name] = Duty(name, make_stage)

    def _stands_aside(self, *, can: bool) -> bool:
        now = time.monotonic()
        if not can:
            self._aside_until = 0.0
        elif any(duty.failed_for >= _PATIENCE_SECONDS for duty in self._duties.values()):
            self._aside_until = now + _ASIDE_SECONDS
        return now < self._aside_until

    def _quota(self, workers: list[str]) -> int:
        share, extra = divmod(len(self._shards), len(workers))
        return share + (workers.index(self._me) < extra)

    def _leave(self, name: str, why: str) -> None:
        logger.info(why, extra={"role": name})
        self._leaving[name] = self._duties.pop(name)
        self._leaving[name].stop()

    def _living_leases(self) -> dict[str, str]:
        """After a crash on this machine, a restart need not wait for the leases to expire."""
        held = self._control.leases()
        for name, holder in list(held.items()):
            machine, _, process = holder.partition("/")
            pid = process.partition("/")[0]
            if holder != self._me and machine == _machine() and pid.isdecimal() and _is_gone(int(pid)):
                self._control.release(name, held.pop(name))
        return held


def _machine() -> str:
    """Containers can share a host name and still number their processes apart."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}.{namespace.stat().st_ino if namespace.exists() else 0}"


def _is_gone(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
