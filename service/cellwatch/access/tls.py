"""TLS for the service and for the commands that call it."""

import ssl

from cellwatch.config.settings import Settings
from cellwatch.errors import InputError


def check_certificate(settings: Settings) -> None:
    certificate, key = settings.access.tls_certificate, settings.access.tls_key
    if certificate:
        try:
            # An empty password fails on an encrypted key, where none at all would wait at a prompt.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise InputError(
                f"Expected a PEM certificate in {certificate} and its unencrypted key in {key or certificate}: {error}"
            ) from None


def client_verification(settings: Settings) -> ssl.SSLContext | bool:
    """What httpx takes as `verify`."""
    if (authorities := settings.access.tls_ca) is None:
        return True
    try:
        return ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise InputError(f"Expected PEM certificates in {authorities} (access.tls_ca): {error}") from None
