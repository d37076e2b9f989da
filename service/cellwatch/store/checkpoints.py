"""A stage's state as it was at an offset of its log, so that a restart replays only what came after."""

import json
import logging
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from cellwatch.store.files import NewerFormatError, check_format, remove_abandoned, write_atomically

FORMAT = 1
FOLDER = "checkpoints"
_KEPT = 2
_HEADER = "checkpoint.json"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Checkpoint:
    offset: int
    meta: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class _Saved(NamedTuple):
    serial: int
    offset: int
    path: Path


class Checkpoints:
    """Each checkpoint is one .npz file that also holds its JSON, so that one rename publishes all of it."""

    def __init__(self, data_dir: Path, store_id: str) -> None:
        self._root = data_dir / FOLDER / store_id

    def save(self, name: str, offset: int, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        earlier = self._saved(name)
        serial = earlier[-1].serial + 1 if earlier else 1
        path = self._folder(name) / f"{serial}-{offset}.npz"
        with write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_HEADER, json.dumps({"format": FORMAT, "meta": meta, "arrays": list(arrays)}))
            for key, array in arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        # By age, not by offset: after a store has lost its last writes, the highest offsets never happened.
        for saved in self._saved(name)[:-_KEPT]:
            saved.path.unlink(missing_ok=True)
        remove_abandoned(path.parent)

    def load(self, name: str, at_most: int) -> Checkpoint | None:
        """The furthest checkpoint that can be read and is not past `at_most`, the reader's committed offset."""
        usable = [saved for saved in self._saved(name) if saved.offset <= at_most]
        for saved in sorted(usable, key=lambda saved: (saved.offset, saved.serial), reverse=True):
            try:
                return _read(saved)
            except FileNotFoundError:
                return self.load(name, at_most)  # a newer one has just taken its place
            except _DamagedError as error:
                logger.warning("Setting aside the damaged checkpoint %s: %s", saved.path, error)
                # Left in place it would count as one of those kept, and push the good one out.
                saved.path.replace(saved.path.with_name("damaged"))
        return None

    def oldest_offset(self, name: str) -> int:
        """How far the log may be trimmed with every kept checkpoint still usable. 0 if there is none."""
        return min((saved.offset for saved in self._saved(name)), default=0)

    def _folder(self, name: str) -> Path:
        return self._root / quote(name, safe="")

    def _saved(self, name: str) -> list[_Saved]:
        numbered = ((path.stem.split("-"), path) for path in self._folder(name).glob("[0-9]*-*[0-9].npz"))
        return sorted(_Saved(int(serial), int(offset), path) for (serial, offset), path in numbered)


class _DamagedError(Exception):
    pass


def _read(saved: _Saved) -> Checkpoint:
    with saved.path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(_HEADER))
                check_format(f"The checkpoint {saved.path}", header["format"], FORMAT)
                arrays = {key: _read_array(archive, key) for key in header["arrays"]}
        except (NewerFormatError, MemoryError):
            raise
        except Exception as error:  # damage surfaces from zipfile, json and NumPy as almost any type
            raise _DamagedError(error) from error
    return Checkpoint(saved.offset, header["meta"], arrays)


def _read_array(archive: zipfile.ZipFile, key: str) -> NDArray[Any]:
    with archive.open(f"{key}.npy") as member:
        array = np.lib.format.read_array(member)
        member.read()  # the checksum is verified at the end
        return array
