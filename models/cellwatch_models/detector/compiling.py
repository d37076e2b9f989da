"""Keeps Numba's cache honest.

Numba renews a cached function when its own file changes, or a value that it closes over. It does not see a change to a
step or a constant in another file, so each entry point closes over a digest of them all.
"""

import zlib
from functools import cache
from importlib.resources import files


@cache
def source_digest() -> int:
    sources = sorted(files(__package__).iterdir(), key=lambda source: source.name)
    return zlib.crc32(b"".join(source.read_bytes() for source in sources if source.name.endswith(".py"))) + 1
