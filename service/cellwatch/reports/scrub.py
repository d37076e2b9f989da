"""Taking the plain faults out of records, so that a model of the rest does not count them as chance."""

import numpy as np
import polars as pl

from cellwatch.records.batch import Batch
from cellwatch.scoring.model import Model
from cellwatch.scoring.scorer import Scorer
from cellwatch_models.detector import Condition

_FAR = 2.5
"""From what is expected, where the edge of the usual range is at 1."""
_PIECE = 200_000
_KEY = ["timestamp", "cell_id"]


def scrubbed(batch: Batch, model: Model) -> Batch:
    """Without the records that lie far outside their usual ranges. The batch is merged and snapped to its periods."""
    scorer, faulty = Scorer(model), [batch.select(_KEY).clear()]
    for piece in batch.iter_slices(_PIECE):
        for scored in scorer.score(piece):
            scores, values = scored.scores, scored.rows.values
            room = np.abs(np.where(values < scores.expected, scores.low, scores.high) - scores.expected)
            # Traffic cannot fall below zero, so a fall is also measured as a share.
            is_far = (np.abs(values - scores.expected) > _FAR * room) | (
                (values < scores.low / _FAR) & (scores.low > 0)
            )
            is_lost = np.isin(scores.condition, (Condition.OUTAGE, Condition.SLEEPING))
            keys = pl.DataFrame({"timestamp": scored.rows.times, "cell_id": scored.cell_ids})
            faulty.append(keys.filter(is_far.any(axis=1) | is_lost))
    return batch.join(pl.concat(faulty), _KEY, "anti", maintain_order="left")
