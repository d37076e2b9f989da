import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwatch.store import checkpoints as module
from cellwatch.store.checkpoints import Checkpoints
from cellwatch.store.files import NewerFormatError


def save(checkpoints, *offsets):
    for offset in offsets:
        checkpoints.save("shard/0", offset, {"at": offset}, {"file": np.full((2, 3), offset, np.float32)})


def test_the_newest_two_are_kept_and_none_past_the_committed_offset_is_loaded(tmp_path):
    checkpoints = Checkpoints(tmp_path, "store")
    assert (checkpoints.load("shard/0", 99), checkpoints.oldest_offset("shard/0")) == (None, 0)
    save(checkpoints, 8, 9, 10)
    assert checkpoints.oldest_offset("shard/0") == 9
    assert [checkpoints.load("shard/0", at_most).meta for at_most in (99, 9)] == [{"at": 10}, {"at": 9}]
    assert checkpoints.load("shard/0", 8) is None
    assert Checkpoints(tmp_path, "another store").load("shard/0", 99) is None


def test_a_thawed_workers_old_checkpoint_does_not_hide_the_newest(tmp_path):
    checkpoints = Checkpoints(tmp_path, "store")
    save(checkpoints, 20, 30, 10)
    assert checkpoints.load("shard/0", 99).offset == 30


def test_checkpoints_of_writes_that_the_store_lost_are_pushed_out(tmp_path):
    checkpoints = Checkpoints(tmp_path, "store")
    save(checkpoints, 500, 600, 1, 2)
    assert checkpoints.load("shard/0", 999).offset == 2


@given(st.integers(0, 1000), st.booleans())
def test_damage_anywhere_gives_a_true_checkpoint(tmp_path, place, cut_short):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    checkpoints = Checkpoints(folder, "store")
    save(checkpoints, 1, 2)
    path = next(folder.rglob("*-2.npz"))
    content = bytearray(path.read_bytes())
    place %= len(content)
    content[place] ^= 0x10
    path.write_bytes(content[:place] if cut_short else content)

    loaded = checkpoints.load("shard/0", 99)
    assert loaded.meta == {"at": loaded.offset}
    np.testing.assert_array_equal(loaded.arrays["file"], np.full((2, 3), loaded.offset, np.float32), strict=True)
    save(checkpoints, 3)
    assert checkpoints.oldest_offset("shard/0") == loaded.offset


def test_a_failed_save_leaves_nothing(tmp_path):
    checkpoints = Checkpoints(tmp_path, "store")
    with pytest.raises(ValueError, match="pickle"):
        checkpoints.save("shard/0", 1, {}, {"objects": np.array([{}])})
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_newer_checkpoint_is_refused_and_not_taken_for_damage(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "FORMAT", 2)
        save(Checkpoints(tmp_path, "store"), 1)
    with pytest.raises(NewerFormatError):
        Checkpoints(tmp_path, "store").load("shard/0", 1)
