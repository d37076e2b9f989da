"""Times that come from the records, as opposed to the wall clock."""

from datetime import datetime
from typing import Annotated

from pydantic import WithJsonSchema

# JSON Schema's `date-time` requires an offset, which a network's records need not have.
_SCHEMA = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d", "examples": ["2026-03-13T08:15:00"]}

DataTime = Annotated[datetime, WithJsonSchema(_SCHEMA)]
"""ISO 8601, with an offset if the records have one."""
