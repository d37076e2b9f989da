"""Limits on classifier jobs."""

from pydantic import Field

from cellwatch.config.section import Section


class Classifiers(Section):
    body_bytes: int = Field(64 * 1024 * 1024, gt=0, description="A table in a request body, as sent")
    rows: int = Field(500_000, gt=0, description="Rows to train on, or to classify in one request")
    features: int = Field(1000, gt=0, description="Features, counting each category of a text column")
    values: int = Field(20_000_000, gt=0, description="Rows times features")
    classes: int = Field(50, ge=2)
    seconds: float = Field(900, gt=0, le=30 * 86400, description="How long a job may run, once it has its turn")
    running_jobs: int = Field(1, gt=0, description="Jobs that train at once, each on one core")
    unfinished_jobs: int = Field(8, gt=0, description="Jobs running or queued")
    stored: int = Field(200, gt=0, description="Classifiers kept")
