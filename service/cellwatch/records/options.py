"""Everything that decides how an input is read."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from cellwatch.config.reading import Limits, Reading
from cellwatch.records.conventions import Conventions

if TYPE_CHECKING:
    from cellwatch.config.settings import Settings


@dataclass(frozen=True)
class ReadOptions:
    reading: Reading = field(default_factory=Reading)
    limits: Limits = field(default_factory=Limits)
    timezone: str | None = None
    conventions: Conventions | None = None
    latest: int | None = None
    """Rows with a later timestamp are rejected."""

    @classmethod
    def from_settings(
        cls, settings: "Settings", conventions: Conventions | None = None, latest: int | None = None
    ) -> Self:
        return cls(settings.reading, settings.limits, settings.timezone, conventions, latest)

    @property
    def zone(self) -> str | None:
        """The time zone that is set, or else the one the model was trained with."""
        return self.timezone or (self.conventions.timezone if self.conventions else None)
