"""The top of the settings tree."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BeforeValidator, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cellwatch.config.access import Access
from cellwatch.config.classifiers import Classifiers
from cellwatch.config.incidents import IncidentPolicy
from cellwatch.config.reading import Limits, Reading
from cellwatch.config.receivers import Notify, Receiver
from cellwatch.config.storage import Storage
from cellwatch.config.training import KpiSetting, Training


class Role(StrEnum):
    API = "api"
    WORKER = "worker"
    NOTIFIER = "notifier"
    TRAINER = "trainer"


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


_COMMAS = BeforeValidator(_split_commas)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CELLWATCH_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    data: Path = Path("cellwatch-data")
    timezone: str | None = None
    inventory: Path | None = None

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    url: str | None = Field(None, description="The service's address as others reach it: for links and clients")
    token: SecretStr | None = Field(None, description="A token with every scope. Client commands send it")
    redis: SecretStr | None = None
    role: Annotated[list[Role], NoDecode, _COMMAS] = list(Role)
    webhook: Annotated[list[SecretStr], NoDecode, _COMMAS] = []
    alertmanager: Annotated[list[SecretStr], NoDecode, _COMMAS] = []
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    reading: Reading = Reading()
    limits: Limits = Limits()
    training: Training = Training()
    kpis: dict[str, KpiSetting] = {}
    incidents: IncidentPolicy = IncidentPolicy()
    receivers: list[Receiver] = []
    notify: Notify = Notify()
    access: Access = Access()
    storage: Storage = Storage()
    classifiers: Classifiers = Classifiers()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None:
            try:
                ZoneInfo(name)
            except (ZoneInfoNotFoundError, ValueError, OSError) as error:
                raise ValueError(f"expected an IANA time zone such as Europe/Madrid, got {name!r}") from error
        return name

    @property
    def base_url(self) -> str:
        if self.url:
            return self.url.rstrip("/")
        host = "127.0.0.1" if self.host in ("0.0.0.0", "::") else self.host
        scheme = "https" if self.access.tls_certificate else "http"
        return f"{scheme}://[{host}]:{self.port}" if ":" in host else f"{scheme}://{host}:{self.port}"
