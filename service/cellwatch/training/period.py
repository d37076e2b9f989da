"""How often cells report."""

import polars as pl

from cellwatch.errors import InputError

_LEAST_SHARE_OF_CELLS = 0.1


def learn_period(records: pl.DataFrame) -> int:
    """The period in seconds, from the `timestamp` and `cell_id` of whole cells.

    Each cell votes for its commonest step. The shortest step with real support wins: a longer period would fold
    several records into one, while a shorter one only leaves gaps.
    """
    steps = (
        records.sort("cell_id", "timestamp")
        .select("cell_id", seconds=pl.col("timestamp").diff().over("cell_id"))
        .filter(pl.col("seconds") > 0)
        .with_columns(minutes=(pl.col("seconds") + 30) // 60)
    )
    if steps.is_empty():
        raise InputError("Expected days of records for each cell, got one period. Train on more history.")
    # Files of different counters may stamp one record seconds apart, so such steps count only when they prevail.
    if (steps["minutes"] > 0).sum() >= 0.2 * steps.height:
        steps = steps.filter(pl.col("minutes") > 0)
    votes = steps.group_by("cell_id").agg(pl.col("minutes").mode().min(), weight=pl.len().clip(upper_bound=24))
    support = votes.group_by("minutes").agg(pl.col("weight").sum()).sort("minutes")
    enough = pl.col("weight") >= pl.min_horizontal(_LEAST_SHARE_OF_CELLS * pl.col("weight").sum(), pl.max("weight"))
    minutes = int(support.filter(enough)["minutes"][0])
    if not 1 <= minutes <= 60:
        seconds = steps.filter(pl.col("minutes") == minutes)["seconds"].mode().sort()[0]
        every = f"{minutes:,} minutes" if minutes else f"{seconds} seconds"
        raise InputError(
            f"Expected a record for each cell every 1 to 60 minutes, got one every {every}. "
            "Export the KPIs at another granularity, or set training.period_minutes if the history is only sparse."
        )
    return minutes * 60
