"""Keeps BLAS on one thread while a mixture is fitted.

Fitting hands BLAS many small products. Its threads gain nothing on those, spin on the cores that the kernel needs,
and on a busy machine stall each product for a whole time slice.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is process-wide, so of overlapping fits the first sets it and the last lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
