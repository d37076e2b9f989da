"""Choosing the store that the settings name."""

from cellwatch.config.settings import Settings
from cellwatch.errors import InputError
from cellwatch.store.interface import Store
from cellwatch.store.sqlite import SqliteStore

EMBEDDED_STORE = "store.sqlite"
UNFINISHED_RESTORE = "restore-unfinished"


def open_store(settings: Settings) -> Store:
    """Open the store, and create it if it is new. The caller closes it."""
    if (settings.data / UNFINISHED_RESTORE).exists():
        raise InputError(
            f"A restore into {settings.data} has not finished. If it was stopped, empty that folder and the Redis"
            " store, if there is one, and restore again."
        )
    return open_or_create(settings)


def open_or_create(settings: Settings, *, shards: int | None = None, new_id: str | None = None) -> Store:
    """`shards` and `new_id` shape a new store, for a restore."""
    if settings.redis is None:
        return SqliteStore(settings.data / EMBEDDED_STORE, shards=shards or 1, new_id=new_id)

    from cellwatch.store.redis import RedisStore  # the client is slow to import

    storage = settings.storage
    return RedisStore(
        settings.redis.get_secret_value(), prefix=storage.prefix, shards=shards or storage.shards, new_id=new_id
    )
