"""How the per-record code is compiled."""

import zlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Nothing allocates, so arrays need no reference counts. Sums may be reordered, but NaN keeps its meaning.
_OPTIONS = {
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def compiled(function: Function) -> Function:
    """A step that only compiled code calls. It is inlined, as passing its many arrays would cost more than it does."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def entry_point(function: Function) -> Function:
    """It should close over `source_digest()`."""
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


@cache
def source_digest() -> int:
    """Numba renews a cached function when its own file changes, or a value that it closes over.

    It does not see a change to a step or a constant in another file, and would run stale code after an upgrade.
    """
    sources = sorted(files(__package__).iterdir(), key=lambda source: source.name)
    return zlib.crc32(b"".join(source.read_bytes() for source in sources if source.name.endswith(".py"))) + 1
