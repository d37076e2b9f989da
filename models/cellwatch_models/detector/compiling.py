"""How the per-record code is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import DTypeLike, NDArray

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


def plain(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Numba would compile anew for another type or layout, and for an array that is read-only."""
    return np.require(array, dtype, ["C", "W"])
