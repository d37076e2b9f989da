"""The outcome of reading: the records, and an account of what was left out."""

from dataclasses import dataclass, field
from enum import StrEnum

from cellwatch.records.batch import Batch
from cellwatch.records.conventions import Conventions

MAX_ERRORS = 100


class Cause(StrEnum):
    MALFORMED = "malformed"
    MISSING_CELL = "missing_cell"
    BAD_ID = "bad_id"
    BAD_TIME = "bad_time"
    FUTURE_TIME = "future_time"
    UNRELIABLE = "unreliable"
    NOT_A_CELL = "not_a_cell"
    BAD_VALUE = "bad_value"
    """One value was dropped and the rest of its row kept. Every other cause rejects the row."""


@dataclass(frozen=True)
class RowError:
    row: int
    """Counted from 1 over the input's records, so that a header is not a row."""
    cause: Cause
    message: str


@dataclass(frozen=True)
class Parsed:
    batch: Batch
    rejected: int = 0
    errors: list[RowError] = field(default_factory=list)
    """At most MAX_ERRORS of them; `causes` counts them all."""
    causes: dict[str, int] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)
    notes: list[str] = field(default_factory=list)
