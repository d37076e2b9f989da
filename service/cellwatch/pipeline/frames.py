"""Scores as tables."""

import numpy as np
import polars as pl

from cellwatch.scoring.group_scorer import Scored
from cellwatch.scoring.ring import NO_OFFSET
from cellwatch_models.detector import Level

_LEVELS = pl.Series([level.name.lower() for level in sorted(Level)])


def score_frame(scored: Scored, cell_ids: pl.Series, *, ranges: bool) -> pl.DataFrame:
    """With `ranges`, also each KPI's `expected:`, `low:` and `high:` columns."""
    scores, names = scored.scores, [kpi.name for kpi in scored.group.detector.kpis]
    offsets = scored.readings.offsets
    columns = [
        pl.Series("timestamp", scored.rows.times),
        pl.Series("utc_offset", offsets).scatter(np.flatnonzero(offsets == NO_OFFSET), None),
        cell_ids,
        pl.repeat(scored.group.name, len(cell_ids), eager=True).alias("group"),
        pl.Series("log_likelihood", scores.log_likelihood, nan_to_null=True),
        pl.Series("score", scores.score, nan_to_null=True),
        _LEVELS.gather(scores.level).alias("level"),
        pl.Series("top_kpi", [*names, None], pl.String).gather(scores.top_kpi.astype(np.int64)),
    ]
    if ranges:
        for bound in ("expected", "low", "high"):
            table = np.ascontiguousarray(getattr(scores, bound).T)
            columns += [
                pl.Series(f"{bound}:{name}", row, nan_to_null=True) for name, row in zip(names, table, strict=True)
            ]
    return pl.DataFrame(columns)
