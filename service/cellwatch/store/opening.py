"""Choosing the store that the settings name."""

from cellwatch.config.settings import Settings
from cellwatch.store.interface import Store
from cellwatch.store.sqlite import SqliteStore

EMBEDDED_STORE = "store.sqlite"


def open_store(settings: Settings) -> Store:
    """Open the store, and create it if it is new. The caller closes it."""
    return SqliteStore(settings.data / EMBEDDED_STORE)
