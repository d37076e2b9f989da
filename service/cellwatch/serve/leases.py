"""Sharing out the work among processes.

A lease only spares two processes the same work. What keeps the result right is that each commit checks its offset.
"""

import logging
import os
import socket
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from cellwatch.errors import UnavailableError
from cellwatch.serve.duty import Duty, Stage
from cellwatch.store.interface import Partition

TTL = timedelta(seconds=6)
_WORKER = "worker:"

MakeStage = Callable[[threading.Event], Stage]
logger = logging.getLogger(__name__)


class Leases:
    """Takes a fair share of `shards`, and any of `singles` that nobody holds, and runs a duty for each."""

    def __init__(self, control: Partition, shards: Mapping[str, MakeStage], singles: Mapping[str, MakeStage]) -> None:
        self._control, self._shards, self._singles = control, shards, singles
        self._me = f"{_machine()}/{os.getpid()}/{uuid.uuid4().hex[:8]}"
        self._duties: dict[str, Duty] = {}
        self._leaving: dict[str, Duty] = {}

    def failing(self) -> list[str]:
        return [duty.name for duty in list(self._duties.values()) if duty.is_failing]

    def beat(self) -> None:
        if self._shards:
            self._control.acquire(_WORKER + self._me, self._me, TTL)
        held = self._living_leases()
        for name, duty in list(self._leaving.items()):
            if not duty.is_running:
                self._control.release(name, self._me)
                del self._leaving[name]
        for name in list(self._duties):
            if not self._control.acquire(name, self._me, TTL):
                self._leave(name, "Lost a lease")

        quota = self._quota(sorted(holder for name, holder in held.items() if name.startswith(_WORKER)))
        for name in [name for name in self._duties if name in self._shards][quota:]:
            self._leave(name, "Handing a shard to another worker")
        for name, make_stage in {**self._singles, **self._shards}.items():
            has_room = name in self._singles or sum(mine in self._shards for mine in self._duties) < quota
            is_free = name not in held and name not in self._duties and name not in self._leaving
            if has_room and is_free and self._control.acquire(name, self._me, TTL):
                self._duties[name] = Duty(name, make_stage)

    def close(self, seconds: float) -> None:
        duties = self._duties | self._leaving
        for duty in duties.values():
            duty.stop()
        for duty in duties.values():
            duty.join(seconds)
        with suppress(UnavailableError):
            for name in [*duties, _WORKER + self._me]:
                self._control.release(name, self._me)

    def _quota(self, workers: list[str]) -> int:
        if self._me not in workers:
            return 0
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
