"""Showing every time of a page in one zone, and naming it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import polars as pl

from cellwatch.records.batch import Batch

UNKNOWN = "network local time"


@dataclass(frozen=True)
class Zone:
    tz: tzinfo | None
    """None where records have no offset, and their timestamps are times as written."""

    @classmethod
    def of(cls, name: str | None, batch: Batch) -> "Zone":
        """The named zone, or else the offset of the latest record."""
        if name:
            return cls(ZoneInfo(name))
        offset = batch["utc_offset"].last(ignore_nulls=True)
        return cls(timezone(timedelta(seconds=offset)) if isinstance(offset, int) else None)

    @property
    def label(self) -> str:
        return self.label_of(self.local(0))

    def local(self, time: datetime | int) -> datetime:
        """A record's timestamp, a data time or a wall-clock time. The last stays in UTC if the zone is unknown."""
        if isinstance(time, int):
            return (
                (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time))
                .astimezone(self.tz or UTC)
                .replace(tzinfo=self.tz)
            )
        return time.astimezone(self.tz) if self.tz and time.tzinfo else time

    @staticmethod
    def label_of(time: datetime) -> str:
        if time.tzinfo is None:
            return UNKNOWN
        return getattr(time.tzinfo, "key", None) or str(timezone(time.utcoffset() or timedelta()))

    def axis(self, timestamps: pl.Series) -> list[str | None]:
        """As Plotly takes times that it must not move to the browser's zone."""
        times = pl.from_epoch(timestamps)
        if isinstance(self.tz, ZoneInfo):
            times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(self.tz.key)
        elif self.tz:
            times += self.tz.utcoffset(None)
        return times.dt.to_string("%Y-%m-%d %H:%M").to_list()
