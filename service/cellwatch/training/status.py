"""What the service's trainer is doing and last did, kept in the store so that any process can show it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cellwatch.store.interface import Document, Store, Writes

_COLLECTION, _KEY = "training", "status"

Result = Literal["promoted", "rejected", "superseded", "failed"]
State = Literal["waiting", "training", "held", "off"]


class Outcome(BaseModel):
    model_config = ConfigDict(frozen=True)

    result: Result = Field(description="superseded: someone activated a model while the candidate was in training")
    message: str
    version: str | None = None
    at: datetime = Field(description="Wall-clock time")
    history_end: int = Field(description="The timestamp of the last period that the trainer saw")


class TrainingStatus(BaseModel):
    model_config = ConfigDict(frozen=True)

    state: State
    message: str
    last: Outcome | None = None


def training_status(store: Store) -> TrainingStatus | None:
    """None until a trainer has run."""
    [body] = store.control.get(_COLLECTION, [_KEY])
    return TrainingStatus.model_validate_json(body) if body else None


def record_status(store: Store, status: TrainingStatus, *, count: Result | None = None) -> None:
    document = Document(_KEY, status.model_dump_json().encode())
    store.control.write(Writes(puts=[(_COLLECTION, document)], counts={f"trainings:{count}": 1} if count else {}))
