"""What a run left behind, and what must be true of it. Each check counts what is wrong."""

from dataclasses import dataclass

import polars as pl

from cellwatch.incidents.incident import Incident
from cellwatch.pipeline.replay import Replay
from cellwatch.records.batch import kpi_names

_KEY = ["timestamp", "cell_id"]


@dataclass(frozen=True)
class Evidence:
    accepted: pl.DataFrame
    undisturbed: Replay
    """Of the accepted records."""
    history: pl.DataFrame
    scores: pl.DataFrame
    incidents: list[Incident]
    due: int
    """How many notifications entered the outbox."""
    delivered: list[tuple[str, str, str]]
    """The message id, event and incident id of each request that the receiver took, in order."""
    paged_in_error: int
    """Incidents that were paged, and then withdrawn or retired."""
    exit_codes: list[int]


def _mismatches(wanted, found, columns, tolerance):
    joined = wanted.join(found.with_columns(found=True), _KEY, "left", suffix=":found")
    pairs = [(pl.col(name), pl.col(f"{name}:found")) for name in columns]
    close = [((a - b).abs() <= tolerance * (1 + a.abs())).fill_null(a.is_null() & b.is_null()) for a, b in pairs]
    return joined.filter(pl.col("found").is_null() | ~pl.all_horizontal(close)).height


def records_lost(evidence):
    """Absent from the history, or there with other values."""
    return _mismatches(evidence.accepted, evidence.history, kpi_names(evidence.accepted), 1e-5)


def scores_changed(evidence):
    return _mismatches(evidence.undisturbed.scores, evidence.scores, ["score"], 1e-3)


def outline(incidents):
    return {(i.id, i.kind, i.severity, tuple(i.cells), i.started_at, i.resolved_at) for i in incidents}


def incidents_changed(evidence):
    return len(outline(evidence.incidents) ^ outline(evidence.undisturbed.incidents))


def notifications_lost(evidence):
    return abs(evidence.due - len({message for message, _, _ in evidence.delivered}))


def held_open(delivered):
    """The incidents that a receiver believes open, if it drops the messages that it has seen before."""
    last = {incident: event for _, event, incident in dict.fromkeys(delivered)}
    return {incident for incident, event in last.items() if event != "resolved"}


def receiver_misled(evidence):
    return len(held_open(evidence.delivered) ^ {i.id for i in evidence.incidents if i.state == "open"})


def false_pages(evidence):
    return evidence.paged_in_error


def unclean_stops(evidence):
    return sum(code != 0 for code in evidence.exit_codes)


CHECKS = [
    records_lost,
    scores_changed,
    incidents_changed,
    notifications_lost,
    receiver_misled,
    false_pages,
    unclean_stops,
]


def harm(evidence):
    return {check.__name__: check(evidence) for check in CHECKS}
