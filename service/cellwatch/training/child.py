"""A call in another process, so that its memory, its CPU time and its crashes are not the service's."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

from cellwatch.errors import CellwatchError

T = TypeVar("T")

_NICENESS = 10
_GRACE_SECONDS = 3


class ChildFailedError(Exception):
    """The call raised, or its process died."""


class Child(Generic[T]):
    def __init__(self, call: Callable[[], T]) -> None:
        # A forked copy of a process with threads can inherit locks that nobody will release.
        context = multiprocessing.get_context("spawn")
        self._answer, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_run, args=(call, sender), name="cellwatch-trainer", daemon=True)
        with sender:
            self._process.start()

    def done(self) -> bool:
        return self._answer.poll()

    def result(self) -> T:
        """Waits for it, and may be asked for once."""
        try:
            answer: T | ChildFailedError = self._answer.recv()
        except EOFError:
            self._process.join()
            code = self._process.exitcode
            hint = " It may have run out of memory." if code == -signal.SIGKILL else ""
            answer = ChildFailedError(f"The training process ended with code {code}.{hint}")
        else:
            self._process.join(_GRACE_SECONDS)
        self.stop()
        if isinstance(answer, ChildFailedError):
            raise answer
        return answer

    def stop(self) -> None:
        self._process.terminate()
        self._process.join(_GRACE_SECONDS)
        self._process.kill()
        self._process.join()
        self._answer.close()


def _run(call: Callable[[], object], sender: Connection) -> None:
    os.nice(_NICENESS)
    # Ctrl-C reaches the whole process group, and is the parent's to act on. Exiting removes the scratch files.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        sender.send(call())
    except (CellwatchError, OSError) as error:
        sender.send(ChildFailedError(str(error)))
    except Exception as error:
        traceback.print_exc()
        sender.send(ChildFailedError(f"{type(error).__name__}: {error}"))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
