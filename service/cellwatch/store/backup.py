"""A consistent copy of a running service, and putting one back.

The parts are copied one after another, each before those that it depends on: a checkpoint is never ahead of the store,
the control partition never ahead of the shards, and the store never ahead of history or models. No log is trimmed in
the meantime. That is a state which a crash could have left, so a restored service simply carries on.
"""

import json
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from cellwatch.config.settings import Settings
from cellwatch.errors import InputError, UnavailableError
from cellwatch.store import checkpoints, history
from cellwatch.store.files import check_format, make_folder, names_in, settled_names, write_atomically
from cellwatch.store.interface import KEEP_LOGS, Advance, Partition, Snapshot, Store, Writes
from cellwatch.store.opening import EMBEDDED_STORE, UNFINISHED_RESTORE, open_or_create, open_store
from cellwatch.store.sqlite import SqliteStore

FORMAT = 1
_MANIFEST = "backup.json"
_FOLDERS = (history.FOLDER, "models", "classifiers", "set-aside")
_HOLD = timedelta(minutes=2)
_DOCUMENTS_PER_WRITE = 1000


class Manifest(BaseModel):
    """Written last, so that a backup without it is known to be unfinished."""

    format: int = FORMAT
    started_at: datetime
    sizes: dict[str, int]


def back_up(settings: Settings, target: Path) -> Manifest:
    """Copy the store and the data folder to `target`. It holds every record accepted before it started."""
    _check_source(settings, target)
    started_at = datetime.now(UTC).replace(microsecond=0)
    with closing(open_store(settings)) as store, _keeping_logs(store) as keep_logs:
        _check_store(settings.data, store)
        own_checkpoints = Path(checkpoints.FOLDER, store.id)
        _copy_folder(settings.data / own_checkpoints, target / own_checkpoints, keep_logs)
        with closing(SqliteStore(target / EMBEDDED_STORE, shards=len(store.shards), new_id=store.id)) as copy:
            _copy_store(store, copy, keep_logs)
    for name in _FOLDERS:
        _copy_folder(settings.data / name, target / name)

    copied = (path for path in sorted(target.rglob("*")) if path.is_file() and path.suffix != ".lock")
    sizes = {path.relative_to(target).as_posix(): path.stat().st_size for path in copied}
    manifest = Manifest(started_at=started_at, sizes=sizes)
    with write_atomically(target / _MANIFEST) as file:
        file.write(manifest.model_dump_json(indent=1).encode())
    return manifest


def restore(source: Path, settings: Settings) -> Manifest:
    """Fill an empty data folder and an empty store, of either kind, from the backup in `source`."""
    manifest = _read_manifest(source)
    folders = (checkpoints.FOLDER, *_FOLDERS)
    if taken := sorted(names_in(settings.data) & {EMBEDDED_STORE, UNFINISHED_RESTORE, *folders}):
        raise InputError(f"Expected an empty data folder, but {settings.data} holds {taken[0]}. Move it aside first.")
    make_folder(settings.data)
    # Opening a database writes to it, and a backup may be read-only.
    with (
        TemporaryDirectory(dir=settings.data, prefix=".") as scratch,
        closing(SqliteStore(shutil.copyfile(source / EMBEDDED_STORE, Path(scratch, EMBEDDED_STORE)))) as saved,
        closing(open_or_create(settings, shards=len(saved.shards), new_id=saved.id)) as store,
    ):
        if store.id != saved.id or any(part.snapshot() != Snapshot({}, {}, {}, []) for part in _partitions(store)):
            raise InputError("Redis already holds a store. Restore into an empty Redis, or set another storage.prefix.")
        with write_atomically(settings.data / UNFINISHED_RESTORE):
            pass
        _copy_store(saved, store)
    for name in folders:
        _copy_folder(source / name, settings.data / name)
    (settings.data / UNFINISHED_RESTORE).unlink()
    return manifest


def _check_source(settings: Settings, target: Path) -> None:
    present = names_in(settings.data)
    if not present & {EMBEDDED_STORE, checkpoints.FOLDER, *_FOLDERS}:
        raise InputError(f"There is nothing to back up in {settings.data}. Name the service's folder with --data.")
    if settings.redis is None and EMBEDDED_STORE not in present and present & {checkpoints.FOLDER, history.FOLDER}:
        raise InputError(f"The service that uses {settings.data} keeps its store in Redis. Name that with --redis.")
    if names_in(target):
        raise InputError(f"Expected a new or empty folder for the backup, but {target} holds files.")
    if any(
        target.resolve().is_relative_to((settings.data / name).resolve()) for name in (checkpoints.FOLDER, *_FOLDERS)
    ):
        raise InputError(f"{target} is inside a folder that is backed up. Choose one outside {settings.data}.")


def _check_store(data: Path, store: Store) -> None:
    """A wrong Redis database or prefix opens without an error, and would be copied in place of the real store."""
    latest = max((data / checkpoints.FOLDER).glob("*/*"), key=lambda stage: stage.stat().st_mtime, default=None)
    is_in_use = store.control.leases().keys() - {KEEP_LOGS}
    if latest and latest.parent.name != store.id and not is_in_use:
        raise InputError(f"{data} was last used with another store. Give the service's own --redis and storage.prefix.")


def _read_manifest(source: Path) -> Manifest:
    try:
        fields = json.loads((source / _MANIFEST).read_bytes())
        check_format(f"The backup in {source}", fields["format"], FORMAT)
        manifest = Manifest.model_validate(fields)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(f"{source} is not a finished backup: its {_MANIFEST} is missing or unreadable.") from None
    for name, size in manifest.sizes.items():
        if not (source / name).is_file() or (source / name).stat().st_size != size:
            raise InputError(f"The backup in {source} is damaged: {name} is missing or has changed. Use another one.")
    return manifest


def _partitions(store: Store) -> list[Partition]:
    return [store.control, *store.shards]


@contextmanager
def _keeping_logs(store: Store) -> Iterator[Callable[[], None]]:
    """Hold off trimming, for as long as the function that this gives is called now and then."""
    holder, held_at = uuid.uuid4().hex, time.time()

    def hold() -> None:
        if not all(partition.acquire(KEEP_LOGS, holder, _HOLD) for partition in _partitions(store)):
            raise UnavailableError("Another backup is running, or was killed within the last two minutes. Try again.")

    def renew() -> None:
        nonlocal held_at
        now = time.time()
        if now - held_at > _HOLD.total_seconds() / 10:
            hold()
            if time.time() - held_at >= _HOLD.total_seconds():
                raise UnavailableError("The backup stalled for so long that it may have missed records. Run it again.")
            held_at = now

    try:
        hold()
        yield renew
        renew()
    finally:
        for partition in _partitions(store):
            with suppress(UnavailableError):
                partition.release(KEEP_LOGS, holder)


def _copy_store(source: Store, target: Store, on_progress: Callable[[], None] = lambda: None) -> None:
    for original, copy in zip(_partitions(source), _partitions(target), strict=True):
        snapshot = original.snapshot()
        for log, end in snapshot.ends.items():
            _copy_log(original, copy, log, end, on_progress)
        for reader, offset in snapshot.offsets.items():
            copy.write(Writes(advance=Advance(reader, 0, offset)))
        for first in range(0, len(snapshot.documents), _DOCUMENTS_PER_WRITE):
            copy.write(Writes(puts=snapshot.documents[first : first + _DOCUMENTS_PER_WRITE]))
            on_progress()
        copy.write(Writes(counts=snapshot.counters), sync=True)


def _copy_log(original: Partition, copy: Partition, log: str, end: int, on_progress: Callable[[], None]) -> None:
    oldest = original.read(log, 0, limit=1)
    copied = min(oldest[0].offset - 1, end) if oldest else end
    copy.start_log(log, copied)
    while copied < end:
        entries = original.read(log, copied, limit=min(1000, end - copied))
        if not entries or entries[0].offset != copied + 1:
            raise UnavailableError("The store lost entries while it was being copied. Try again.")
        copied = copy.write(Writes([(log, entry.payload) for entry in entries]))[-1]
        on_progress()


def _copy_folder(source: Path, target: Path, on_progress: Callable[[], None] = lambda: None) -> None:
    """Copy the files that were there at one instant, then the folders: a pointer is copied before what it names."""
    copied: set[str] = set()
    while True:
        files = {name for name in settled_names(source) if not (source / name).is_dir() and not name.endswith(".lock")}
        if all(_copy_file(source / name, target / name, copied, on_progress) for name in sorted(files - copied)):
            break
    for replaced in copied - files:
        (target / replaced).unlink()
    for name in sorted(names_in(source)):
        if (source / name).is_dir():
            _copy_folder(source / name, target / name, on_progress)


def _copy_file(source: Path, target: Path, copied: set[str], on_progress: Callable[[], None]) -> bool:
    """False if the file has gone, because it was merged or has expired."""
    try:
        original = source.open("rb")
    except FileNotFoundError:
        if source.is_symlink():
            raise
        return False
    with original, write_atomically(target) as copy:
        shutil.copyfileobj(original, copy, 1 << 20)
    copied.add(source.name)
    on_progress()
    return True
