"""The store's shape, and how long things are kept."""

from pydantic import Field

from cellwatch.config.section import Section


class Storage(Section):
    shards: int = Field(4, ge=1, le=256, description="Redis only, and fixed when the store is created")
    prefix: str = Field("cellwatch", pattern=r"^[\w.:-]{1,64}$", description="Starts the name of every Redis key")
    backlog_limit: int = Field(3_000_000, ge=1, description="Records waiting to be scored, past which ingest waits")
    history_days: int = Field(90, ge=1, description="How long records and scores are kept, by the data clock")
    incident_days: int = Field(400, ge=1, description="How long resolved incidents are kept, by the data clock")
