"""Times that operators give, and the network's own."""

from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from cellwatch.operations.deployment import Deployment
from cellwatch.pipeline.progress import data_clocks
from cellwatch.store.incidents import seconds


def network_zone(deployment: Deployment) -> tzinfo | None:
    """The time zone that is set, or else the offset of the latest records. None if they have none."""
    _, info = deployment.active()
    if name := deployment.settings.timezone or (info and info.timezone):
        return ZoneInfo(name)
    return next((clock.period.tzinfo for clock in data_clocks(deployment.store)), None)


def to_local(time: datetime, zone: tzinfo | None) -> datetime:
    """On the network's wall clocks. Where their zone is unknown, a time stays as it was written."""
    return (time.astimezone(zone) if zone and time.tzinfo else time).replace(tzinfo=None)


def to_timestamp(time: datetime, zone: tzinfo | None) -> int:
    """As a record's timestamp."""
    return seconds(time.replace(tzinfo=zone) if zone is None or time.tzinfo is None else time)


def data_now(deployment: Deployment) -> datetime:
    """The end of the latest period that any group has reached, or the wall clock if there is none."""
    ends = (clock.period + timedelta(seconds=clock.period_seconds) for clock in data_clocks(deployment.store))
    return max(ends, key=seconds, default=None) or datetime.now(UTC).astimezone(network_zone(deployment))
