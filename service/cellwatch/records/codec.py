"""A batch as the bytes of a log entry: a version byte, then an Arrow stream."""

import io

import polars as pl

from cellwatch.errors import InputError
from cellwatch.records.batch import Batch

_VERSION = b"\x01"


def encode(batch: Batch) -> bytes:
    buffer = io.BytesIO()
    buffer.write(_VERSION)
    batch.write_ipc_stream(buffer)
    return buffer.getvalue()


def decode(entry: bytes) -> Batch:
    if entry[:1] != _VERSION:
        raise InputError(f"Expected a batch in format 1, got format {entry[:1].hex()}. Upgrade cellwatch to read it.")
    try:
        return pl.read_ipc_stream(entry[1:])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"The stored batch is damaged: {error}") from None
