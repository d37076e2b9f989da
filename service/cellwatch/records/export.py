"""Writing tables for people."""

import re
from pathlib import Path
from typing import IO

import polars as pl

# A spreadsheet runs text that starts with one of these. A leading apostrophe makes it plain text, and the reader
# takes the apostrophe off again.
_FORMULA_START = r"[\t\r\n]|\s*[=+\-@＝＋－＠]"


def iso_timestamps(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace `timestamp` and `utc_offset` by the local time in ISO 8601, with its offset where that is known."""
    offset = pl.col("utc_offset")
    local = pl.from_epoch(pl.col("timestamp") + offset.fill_null(0)).dt.to_string("%Y-%m-%dT%H:%M:%S")
    hours, minutes = (part.cast(pl.String).str.zfill(2) for part in (offset.abs() // 3600, offset.abs() // 60 % 60))
    suffix = pl.concat_str(pl.when(offset < 0).then(pl.lit("-")).otherwise(pl.lit("+")), hours, pl.lit(":"), minutes)
    # A network has far fewer periods than records, so each is formatted once.
    key = ["timestamp", "utc_offset"]
    periods = frame.select(key).unique().with_columns((local + suffix.fill_null("")).alias("text"))
    text = frame.select(key).join(periods, on=key, how="left", nulls_equal=True, maintain_order="left")["text"]
    return frame.with_columns(timestamp=text).drop("utc_offset")


def write_csv(frame: pl.DataFrame, target: str | Path | IO[bytes] | IO[str], *, header: bool = True) -> None:
    """Write CSV in which no text can run as a spreadsheet formula."""
    columns = [_defused(column.cast(pl.String)) if _is_text(column) else column for column in frame.get_columns()]
    names = _defused(pl.Series(frame.columns, dtype=pl.String))
    safe = pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])
    safe.write_csv(target, include_header=header, float_scientific=False)


def unescaped(text: str) -> str:
    """Text as it was before `write_csv` guarded it."""
    return re.sub(f"^'(?={_FORMULA_START})", "", text)


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _defused(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^({_FORMULA_START})", "'$1")
