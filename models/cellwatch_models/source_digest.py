"""Keeping Numba's cache fresh."""

import zlib
from functools import cache
from pathlib import Path


@cache
def source_digest() -> int:
    """Numba renews a cached function when its own file changes, or a value that it closes over.

    It does not see a change to a step or a constant in another file, and would run stale code after an upgrade. So
    every cached function closes over this number, which is never 0.
    """
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))) + 1
