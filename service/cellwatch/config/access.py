"""Who may call the service."""

from enum import StrEnum
from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from cellwatch.config.section import Section


class Scope(StrEnum):
    INGEST = "ingest"
    READ = "read"
    OPERATE = "operate"


class Token(Section):
    name: str = Field(min_length=1, max_length=64, description="Stands for the caller in the audit trail")
    token: SecretStr
    scopes: frozenset[Scope] = Field(min_length=1)

    @field_validator("token")
    @classmethod
    def _not_blank(cls, token: SecretStr) -> SecretStr:
        if not token.get_secret_value().strip():
            raise ValueError("expected a secret, got a blank. `openssl rand -hex 24` makes one")
        return token


class Access(Section):
    tokens: tuple[Token, ...] = ()
    session_hours: float = Field(12, gt=0, le=24 * 365, description="How long a console sign-in lasts")
    tls_certificate: Path | None = Field(None, description="A PEM certificate chain. With it the service speaks HTTPS")
    tls_key: Path | None = Field(None, description="The certificate's PEM key, if it is not in the same file")
    tls_ca: Path | None = Field(None, description="A PEM file of the authorities that client commands trust")

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate as well")
        return self
