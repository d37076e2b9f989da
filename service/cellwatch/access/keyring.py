"""The configured tokens, and telling who holds one."""

import hashlib
import hmac
from dataclasses import dataclass

from cellwatch.config.access import Scope
from cellwatch.config.settings import Settings
from cellwatch.errors import InputError


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    scopes: frozenset[Scope]


LOCAL = Caller("local", frozenset(Scope))


class Keyring:
    """Holds digests: they are all one length, so a comparison takes the same time whatever was sent."""

    def __init__(self, settings: Settings) -> None:
        tokens = [(token.token, Caller(token.name, token.scopes)) for token in settings.access.tokens]
        if settings.token is not None:
            tokens.append((settings.token, Caller("admin", frozenset(Scope))))
        secrets = [(token.get_secret_value().encode().strip(), caller) for token, caller in tokens]
        self._callers = {_digest(secret): caller for secret, caller in secrets}
        if not all(secret for secret, _ in secrets):
            raise InputError("The token is blank. Unset it, or make one with `openssl rand -hex 24`.")
        if len(self._callers) < len(secrets):
            raise InputError("Two tokens have the same secret, so their callers cannot be told apart. Change one.")

    def __bool__(self) -> bool:
        return bool(self._callers)

    def holder_of(self, token: bytes) -> Caller | None:
        sent = _digest(token)
        matches = [caller for digest, caller in self._callers.items() if hmac.compare_digest(digest, sent)]
        return matches[0] if matches else None

    def session_holder(self, session: str, now: float) -> Caller | None:
        expiry, sent = session.partition(".")[0], session.encode()
        matches = [
            caller
            for digest, caller in self._callers.items()
            if hmac.compare_digest(_sign(digest, expiry).encode(), sent)
        ]
        return matches[0] if matches and now < int(expiry) else None


def new_session(token: bytes, expiry: int) -> str:
    """Signed with the token itself, so every API process can check it, and it dies when the token is withdrawn."""
    return _sign(_digest(token), str(expiry))


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token.strip()).digest()


def _sign(digest: bytes, expiry: str) -> str:
    return f"{expiry}.{hmac.digest(digest, f'cellwatch session until {expiry}'.encode(), 'sha256').hex()}"
