"""Who is told about incidents."""

from datetime import time, timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, StringConstraints, model_validator

from cellwatch.config.section import Section

ReceiverKind = Literal["webhook", "alertmanager", "pagerduty", "apprise"]
IncidentKind = Literal["anomaly", "outage", "sleeping", "silent", "site", "area", "feed"]
_LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z][a-zA-Z0-9_]*$")]

_ONLY_FOR = {
    "secret": ("webhook",),
    "token": ("webhook", "alertmanager"),
    "labels": ("alertmanager",),
    "routing_key": ("pagerduty",),
    "digest": ("apprise",),
}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | SecretStr) else value


class Receiver(Section):
    name: str = Field(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$", description="What it is owed is kept under this name"
    )
    kind: ReceiverKind
    url: Annotated[list[SecretStr], BeforeValidator(_listed)] = Field([], description="Each is served on its own")
    secret: SecretStr | None = Field(None, description="Signs a webhook's requests")
    token: SecretStr | None = Field(None, description="Sent as a bearer token")
    routing_key: SecretStr | None = None
    labels: dict[_LabelName, str] = Field({}, description="Added to every alert")

    severity: Literal["warning", "critical"] | None = Field(None, description="The least severity that is sent at once")
    kinds: list[IncidentKind] = Field([], description="Empty for all")
    regions: list[str] = Field([], description="Empty for all")
    digest: time | None = Field(None, description="When to send the day's warnings, in the network's time zone")

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        for setting, kinds in _ONLY_FOR.items():
            if getattr(self, setting) and self.kind not in kinds:
                raise ValueError(f"{setting} is for {' and '.join(kinds)} receivers, and {self.name} is {self.kind}")
        needed = "routing_key" if self.kind == "pagerduty" else "url"
        if not getattr(self, needed):
            raise ValueError(f"the {self.kind} receiver {self.name} needs a {needed}")
        if self.digest and self.digest.tzinfo:
            raise ValueError("expected digest as a time with no offset, such as 08:00; `timezone` sets its zone")
        return self


class Notify(Section):
    webhook_secret: SecretStr | None = Field(None, description="Signs the requests to `webhook`")
    timeout_seconds: float = Field(10, gt=0, le=60)
    catch_up_minutes: float = Field(
        60, ge=1, le=10_080, description="A receiver that was away for longer gets only what is still relevant"
    )

    @property
    def catch_up(self) -> timedelta:
        return timedelta(minutes=self.catch_up_minutes)
