"""What reading the history settled, kept with the model so that later records are read the same way."""

from pydantic import BaseModel, ConfigDict


class Conventions(BaseModel):
    model_config = ConfigDict(frozen=True)

    offsets: bool | None = None
    """Whether times came with a UTC offset."""
    timezone: str | None = None
    only_cell: str | None = None
    """The cell that records without a cell id belong to, where the history had no cell column."""
