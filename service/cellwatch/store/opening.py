"""Choosing the store that the settings name."""

from cellwatch.config.settings import Settings
from cellwatch.store.interface import Store
from cellwatch.store.sqlite import SqliteStore

EMBEDDED_STORE = "store.sqlite"


def open_store(settings: Settings, *, shards: int | None = None, new_id: str | None = None) -> Store:
    """Open the store, and create it if it is new: with `shards` and `new_id`, for a restore. The caller closes it."""
    if settings.redis is None:
        return SqliteStore(settings.data / EMBEDDED_STORE, shards=shards or 1, new_id=new_id)

    from cellwatch.store.redis import RedisStore  # the client is slow to import

    storage = settings.storage
    return RedisStore(
        settings.redis.get_secret_value(), prefix=storage.prefix, shards=shards or storage.shards, new_id=new_id
    )
