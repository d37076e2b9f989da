"""Work for another process, which must be able to import it."""

import polars as pl

from cellwatch.records.batch import IDENTITY
from cellwatch.store.history import History


def count_up(data_dir, cell, count):
    """Correct one record again and again, compacting on the way."""
    history = History(data_dir)
    record = pl.DataFrame([{"timestamp": 0, "cell_id": cell}], IDENTITY)
    for value in range(count):
        history.write_values(record.with_columns(x=float(value)))
        if value % 3 == 0:
            history.compact()
