"""Which shard a cell belongs to."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellwatch.records.batch import Batch
from cellwatch.scoring.model import Model
from cellwatch.store.history_files import cell_hashes


def shards_of(cell_ids: pl.Series, shards: int) -> NDArray[np.int64]:
    return cell_hashes(cell_ids).to_numpy().astype(np.int64) % shards


def split(batch: Batch, shards: int) -> dict[int, Batch]:
    if shards == 1:
        return {0: batch}
    owners = shards_of(batch["cell_id"], shards)
    present = np.unique(owners).tolist()
    return {shard: batch if len(present) == 1 else batch[np.flatnonzero(owners == shard)] for shard in present}


def for_shard(model: Model, shard: int, shards: int) -> Model:
    """The model with only this shard's profiles."""
    if shards == 1:
        return model
    own = {name: shards_of(group.cells["cell_id"], shards) == shard for name, group in model.groups.items()}
    return replace(
        model, groups={name: group.select(np.flatnonzero(own[name])) for name, group in model.groups.items()}
    )
