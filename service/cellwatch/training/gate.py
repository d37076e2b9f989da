"""Whether a candidate may replace the active model, judged on a day that it was not trained on."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import polars as pl

from cellwatch.config.settings import Settings
from cellwatch.pipeline.replay import replay
from cellwatch.records.batch import Batch
from cellwatch.records.merge import merge_records, stack
from cellwatch.scoring.model import Model, snap
from cellwatch.scoring.scorer import Scorer
from cellwatch.simulation.faults import plant
from cellwatch.store.incidents import seconds
from cellwatch.training.exclusions import ABSENCES
from cellwatch.training.shards import sample_cells
from cellwatch_models.detector import Level

DAY = 86_400
_TRIAL_RECORDS = 300_000
_MOST_RECALL_LOST = 0.05
_WANTED_FAULTS = 400
"""Enough that five points of recall are not one or two faults. A small network is planted several times over."""
_MOST_PLANTINGS = 16


@dataclass(frozen=True, slots=True)
class Showing:
    incidents: int
    recall: float


@dataclass(frozen=True, slots=True)
class Trial:
    candidate: Showing
    active: Showing
    budget: float
    """The incidents a day that the cells on trial may open while healthy."""
    faults: int

    @property
    def passed(self) -> bool:
        quiet = self.candidate.incidents <= 2 * max(self.budget, self.active.incidents)
        return quiet and round(self.active.recall - self.candidate.recall, 9) <= _MOST_RECALL_LOST

    def __str__(self) -> str:
        incidents = (
            f"Incidents on the held-out day: {self.candidate.incidents} with the candidate, {self.active.incidents} "
            f"with the active model, for a budget of {self.budget:.3g}."
        )
        if not self.faults:
            return f"{incidents} These KPIs cannot show a planted fault, so recall was not compared."
        return f"{incidents} Of {self.faults} planted faults: {self.candidate.recall:.0%} and {self.active.recall:.0%}."


def trial_cells(candidate: Model, active: Model) -> list[str]:
    """Either model's cells, or of a large network a bounded sample of whole sites."""
    known = pl.concat(group.cells for model in (active, candidate) for group in model.groups.values())
    cells = known.unique("cell_id", keep="last").with_columns(site=pl.coalesce("site_id", "cell_id"))
    sites = cells.group_by(cell_id="site").agg(records=pl.len() * (DAY // candidate.period)).sort("cell_id")
    chosen = cells.filter(pl.col("site").is_in(sample_cells(sites, _TRIAL_RECORDS).implode()))
    return chosen["cell_id"].sort().to_list()


def try_candidate(candidate: Model, active: Model, records: Batch, since: int, settings: Settings) -> Trial:
    """Compare the two on the records from `since` on. Earlier ones let each model catch up with the cells' levels."""
    records = merge_records(snap(records, candidate.period))
    ids = records["cell_id"].unique()
    narrowed = _narrowed(candidate, ids), _narrowed(active, ids)
    budget = sum(
        group.detector.summary.warnings_per_day * group.cells.height / candidate.groups[name].cells.height
        for name, group in narrowed[0].groups.items()
    )
    untouched = [_alarms(model, records) for model in narrowed]
    found, faults = [0, 0], 0
    for seed in range(min(_MOST_PLANTINGS, ceil(_WANTED_FAULTS / max(len(ids), 1)))):
        planted, spans = _plant(narrowed, records, since, seed)
        faults += spans.height
        for side, model in enumerate(narrowed):
            # An alarm that would have rung anyway finds nothing, or a model that always rings would do best.
            alarms = _alarms(model, planted).join(untouched[side], ["cell_id", "timestamp"], "anti")
            inside = spans.join(alarms, "cell_id").filter(pl.col("timestamp").is_between("start", "end", "left"))
            found[side] += inside.n_unique(["cell_id", "start"])
    showings = [
        Showing(_incidents(model, records, since, settings), hits / max(faults, 1))
        for model, hits in zip(narrowed, found, strict=True)
    ]
    return Trial(showings[0], showings[1], budget, faults)


def _narrowed(model: Model, cells: pl.Series) -> Model:
    """Without the other cells, which would look silent."""
    kept = {name: np.flatnonzero(group.cells["cell_id"].is_in(cells.implode())) for name, group in model.groups.items()}
    return replace(model, groups={name: model.groups[name].select(rows) for name, rows in kept.items() if len(rows)})


def _alarms(model: Model, records: Batch) -> pl.DataFrame:
    alarms = [pl.DataFrame(schema={"cell_id": pl.String, "timestamp": pl.Int64})]
    for scored in Scorer(model).score(records) if model.groups else ():
        ringing = np.isin(scored.scores.level, (Level.WARNING, Level.CRITICAL))
        alarms.append(pl.DataFrame({"cell_id": scored.cell_ids, "timestamp": scored.rows.times}).filter(ringing))
    return pl.concat(alarms)


def _incidents(model: Model, records: Batch, since: int, settings: Settings) -> int:
    """Less those about absent records, since what was left out of the day looks absent."""
    return sum(
        incident.kind not in ABSENCES and (incident.resolved_at is None or seconds(incident.resolved_at) > since)
        for incident in (replay(model, records, settings).incidents if model.groups else ())
    )


def _plant(models: tuple[Model, Model], records: Batch, since: int, seed: int) -> tuple[Batch, pl.DataFrame]:
    """A fault a cell, in the cells and KPIs of both models, so that leaving some out does not ease the trial."""
    parts, spans = [], []
    for group in (group for model in models for group in model.groups.values()):
        own = records["cell_id"].is_in(group.cells["cell_id"].implode())
        namesakes = [model.groups[group.name] for model in reversed(models) if group.name in model.groups]
        kpis = list({kpi.name: kpi for namesake in namesakes for kpi in namesake.detector.kpis}.values())
        part, faults = plant(records.filter(own), kpis, models[0].period, seed=seed, since=since, every=DAY)
        parts.append(part)
        spans += [(fault.cell_id, fault.start, fault.end) for fault in faults]
        records = records.filter(~own)
    schema = pl.Schema({"cell_id": pl.String, "start": pl.Int64, "end": pl.Int64})
    return stack([*parts, records]).sort("timestamp"), pl.DataFrame(spans, schema, orient="row")
