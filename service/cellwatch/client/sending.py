"""Posting files to the service: in time order, in bounded batches, read here as the service would read them."""

import io
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from cellwatch.client.service import ServiceClient
from cellwatch.config.settings import Settings
from cellwatch.errors import LimitError
from cellwatch.records.batch import IDENTITY, Batch, kpi_names
from cellwatch.records.conventions import Conventions
from cellwatch.records.export import iso_timestamps
from cellwatch.records.merge import stack
from cellwatch.records.options import ReadOptions
from cellwatch.records.spool import Spool

_AHEAD_SECONDS = 86_400
_HELD_IN_MEMORY = 256 << 20
_VALUES_SORTED_AT_ONCE = 24_000_000
_VALUES_IN_A_REQUEST = 600_000
_EXAMPLES = 3

Progress = Callable[[int, int], None]
"""Told how many rows have been sent, and of how many."""


@dataclass
class Receipt:
    accepted: int = 0
    rejected: int = 0
    remarks: dict[str, None] = field(default_factory=dict)


def service_options(client: ServiceClient, settings: Settings) -> ReadOptions:
    """The conventions of the service's model, so that a file gives the same cells and times as the history did."""
    reply = client.get("/v1/conventions")
    conventions = Conventions.model_validate(reply["conventions"]) if reply["conventions"] else None
    options = ReadOptions.from_settings(settings, conventions, int(time.time()) + _AHEAD_SECONDS)
    return replace(options, timezone=settings.timezone or reply["timezone"])


def send_batches(client: ServiceClient, batches: Iterable[Batch], progress: Progress | None = None) -> Receipt:
    receipt, sent = Receipt(), 0
    with Spool(_HELD_IN_MEMORY) as spool:
        total, ordered = _in_time_order(batches, spool)
        for batch in (request for window in ordered for request in _requests(window)):
            _post(client, batch, receipt)
            sent += batch.height
            if progress:
                progress(sent, total)
    return receipt


def _in_time_order(batches: Iterable[Batch], spool: Spool) -> tuple[int, Iterator[Batch]]:
    """The number of rows, and the rows sorted one span of time after another, so that not all are in memory."""
    pieces = [(batch["timestamp"].value_counts(), batch.width, spool.keep(batch)) for batch in batches if batch.height]
    if not pieces:
        return 0, iter(())
    periods = pl.concat(counts for counts, _, _ in pieces).group_by("timestamp").sum().sort("timestamp")
    rows_at_once = _VALUES_SORTED_AT_ONCE // max(width for _, width, _ in pieces)
    windows = periods.group_by((pl.col("count").cum_sum() // rows_at_once).alias("window"), maintain_order=True)
    spans = windows.agg(first=pl.min("timestamp"), last=pl.max("timestamp")).select("first", "last").rows()

    def window(first: int, last: int) -> Batch:
        inside = pl.col("timestamp").is_between(first, last)
        parts = [
            load().filter(inside) for counts, _, load in pieces if counts["timestamp"].is_between(first, last).any()
        ]
        return stack(parts).sort("timestamp", maintain_order=True)

    return int(periods["count"].sum()), (window(*span) for span in spans)


def _requests(window: Batch) -> Iterator[Batch]:
    """Whole periods, unless one alone is too large."""
    most = max(_VALUES_IN_A_REQUEST // window.width, 1)
    while window.height > most:
        end = window["timestamp"].search_sorted(window["timestamp"][most], side="left") or most
        yield window.head(end)
        window = window.slice(end)
    yield window


def _post(client: ServiceClient, batch: Batch, receipt: Receipt) -> None:
    headers = {"Content-Type": "application/vnd.apache.arrow.stream"}
    try:
        reply = client.post("/v1/records", content=as_arrow(batch), headers=headers, repeatable=True)
    except LimitError:
        if batch.height == 1:
            raise
        _post(client, batch.head(batch.height // 2), receipt)
        _post(client, batch.slice(batch.height // 2), receipt)
        return
    receipt.accepted += reply["accepted"]
    receipt.rejected += reply["rejected"]
    remarks = [*reply.get("notes", ()), *(f"The service said: {error['message']}." for error in reply["errors"])]
    receipt.remarks |= dict.fromkeys(remarks[: max(_EXAMPLES - len(receipt.remarks), 0)])


def as_arrow(batch: Batch) -> bytes:
    """With the KPIs under `kpis`, where no name is taken for an id or a time."""
    kpis = [batch[name] for name in kpi_names(batch)]
    filled = [column for column in kpis if column.count()]
    records = iso_timestamps(batch.select(IDENTITY.names()))
    if filled:
        records = records.with_columns(pl.DataFrame(filled).to_struct("kpis"))
    buffer = io.BytesIO()
    records.write_ipc_stream(buffer)
    return buffer.getvalue()
