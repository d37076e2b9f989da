"""Which of a model's groups a record belongs to."""

import numpy as np
import polars as pl

from cellwatch.records.batch import Batch, kpi_names
from cellwatch.scoring.model import Model


def assign_groups(batch: Batch, model: Model) -> pl.Series:
    """Each row's group: the one it names, or else the one with most of its KPIs, or null if none fits.

    Vendors share the odd column name, so a fit takes over a quarter of the row's KPIs or of the group's. A tie goes to
    the model's first group, which is its largest.
    """
    groups = list(model.groups.values())
    columns = set(kpi_names(batch))

    def count_held(names: set[str]) -> np.ndarray:
        if not names:
            return np.zeros(batch.height, np.int64)
        return batch.select(pl.sum_horizontal(pl.selectors.by_name(names).is_not_null())).to_series().to_numpy()

    held = count_held(columns)
    shared = np.stack([count_held(columns.intersection(group.inputs)) for group in groups])
    shared = np.where(4 * shared > np.minimum(held, [[len(group.inputs)] for group in groups]), shared, 0)
    names = pl.Series("group", [*(group.name for group in groups), None], pl.String)
    by_kpis = names.gather(np.where(shared.any(axis=0), shared.argmax(axis=0), len(groups)))
    return batch["group"].zip_with(batch["group"].is_in(list(model.groups)).fill_null(False), by_kpis)
