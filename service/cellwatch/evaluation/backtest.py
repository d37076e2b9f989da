"""Runs the backtest."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl

from cellwatch.config.settings import Settings
from cellwatch.errors import InputError
from cellwatch.evaluation.contenders import Contender, from_model, rivals
from cellwatch.evaluation.measure import DAY, FAULTS, Trial, clear_of, matched_threshold, recall, within
from cellwatch.evaluation.result import Backtest, IncidentRates, Outcome
from cellwatch.pipeline.places import load_inventory
from cellwatch.pipeline.replay import replay
from cellwatch.records.batch import Batch
from cellwatch.records.conventions import Conventions
from cellwatch.records.merge import merge_records
from cellwatch.scoring.model import Model, snap
from cellwatch.simulation.faults import plant
from cellwatch.store.incidents import seconds
from cellwatch.training.fit import fit_model

FALSE_ALARM_SHARE = 0.05
_TRAIN_DAYS = 14
_LEAST_DAYS = 3
_MOST_SEEDS = 10
_ENOUGH_FAULTS = 1000
_DAYS_PER_FAULT = 5


@dataclass(frozen=True, slots=True)
class Case:
    """Faults, and the records that they changed."""

    faults: pl.DataFrame
    changed: Batch


@dataclass(frozen=True, slots=True)
class Split:
    train: Batch
    test: Batch
    model: Model

    @classmethod
    def of(cls, batch: Batch, settings: Settings, conventions: Conventions, train_days: float | None = None) -> "Split":
        """By default it trains on two weeks, or on two thirds of less than three."""
        times = batch["timestamp"].to_numpy()
        days = round((times.max() - times.min()) / DAY, 1) if len(times) else 0
        train_days = train_days or min(_TRAIN_DAYS, max(math.floor(2 * days / 3), _LEAST_DAYS - 1))
        if days < train_days + 0.5:
            raise InputError(
                f"Expected {train_days:g} days of records to train on and at least one more to test, got {days:g}. "
                "Give more records, best four weeks, or lower --train-days."
            )
        is_early = pl.col("timestamp") < times.min() + round(train_days * DAY)
        model = fit_model(batch.filter(is_early), settings, conventions)
        batch = merge_records(snap(load_inventory(settings).apply(batch), model.period))
        return cls(
            batch.filter(pl.col("timestamp") <= model.last), batch.filter(pl.col("timestamp") > model.last), model
        )

    @property
    def test_days(self) -> float:
        return self.test["timestamp"].n_unique() * self.model.period / DAY

    def planted(self, seed: int) -> Case:
        since = int(self.test["timestamp"][0])
        # A wrong-hour fault copies from half a day before.
        records = pl.concat([self.train.filter(pl.col("timestamp") >= since - DAY // 2), self.test])
        labels, changed = [], []
        for group in self.model.groups.values():
            own = records.filter(pl.col("cell_id").is_in(group.cells["cell_id"].implode()))
            own, faults = plant(own, group.detector.kpis, self.model.period, seed=seed, since=since)
            made_of = {ratio.name: {*ratio.numerator, *ratio.denominator} for ratio in group.ratios}
            rows = [
                (f.kind.value, f.cell_id, f.start, f.end, [*f.kpis, *(r for r in made_of if made_of[r] & {*f.kpis})])
                for f in faults
            ]
            labels.append(pl.DataFrame(rows, FAULTS, orient="row"))
            changed.append(
                own.join(within(own.select("cell_id", "timestamp"), labels[-1]), ["cell_id", "timestamp"], "semi")
            )
        return Case(pl.concat(labels), pl.concat(changed).sort("timestamp"))

    def labelled(self, labels: pl.DataFrame) -> Case:
        """The labels that cover a record of the test part, from the start of their first period."""
        period, phase = self.model.period, int(self.test["timestamp"][0])
        labels = labels.with_columns(pl.col("start") - (pl.col("start") - phase) % period)
        labels = labels[within(self.test.select("cell_id", "timestamp"), labels)["fault"].unique().sort()]
        return Case(labels.with_columns(pl.col("start").clip(phase)), self.test.clear())


def backtest(
    split: Split,
    settings: Settings,
    *,
    labels: pl.DataFrame | None = None,
    seeds: int | None = None,
    false_alarm_share: float = FALSE_ALARM_SHARE,
    with_rivals: bool = True,
    progress: Callable[[str], None] = lambda stage: None,
) -> Backtest:
    """Without `labels`, faults are planted `seeds` times: by default up to ten, or fewer in a large network."""
    model = split.model
    cells = sum(group.cells.height for group in model.groups.values())
    if labels is None:
        progress("planting faults")
        seeds = seeds or min(math.ceil(_ENOUGH_FAULTS * _DAYS_PER_FAULT / cells / split.test_days), _MOST_SEEDS)
        cases, known = [split.planted(seed) for seed in range(seeds)], pl.DataFrame(schema=FAULTS)
    else:
        cases = [split.labelled(labels)]
        seeds, known = 0, cases[0].faults
    faults = pl.concat([case.faults for case in cases])
    if faults.is_empty():
        raise InputError(
            "Expected labelled faults after the days trained on, got none. Check their times, or lower --train-days."
            if labels is not None
            else "Found no place to plant a fault: that needs hours in which a cell has 2 users or more. Use --labels."
        )

    outcomes = []
    others: Iterator[Contender] = rivals(split.train, model, settings) if with_rivals else iter(())
    for contender in chain([from_model("cellwatch", model)], others):
        progress(f"scoring with {contender.name}")
        outcomes.append(judge(contender, *trials(contender, split.test, cases, known), false_alarm_share))
    progress("counting incidents")
    return Backtest(
        cells=cells,
        period=model.period,
        train_days=(model.last - model.first + model.period) / DAY,
        test_days=split.test_days,
        seeds=seeds,
        faults=dict(faults["kind"].value_counts().sort("kind").iter_rows()),
        false_alarm_share=false_alarm_share,
        outcomes=tuple(outcomes),
        incidents=_incident_rates(split, settings, known),
    )


def trials(
    contender: Contender, test: Batch, cases: Sequence[Case], known: pl.DataFrame
) -> tuple[pl.DataFrame, list[Trial]]:
    """The scores of the healthy cell-days, and those within each case's faults. `known` faults are in `test` itself."""
    untouched, found = contender.score(test), []
    for case in cases:
        if case.changed.is_empty():
            scores = untouched
        elif contender.remembers:
            others = test.join(case.changed, ["cell_id", "timestamp"], "anti")
            scores = contender.score(pl.concat([others, case.changed]).sort("timestamp"))
        else:
            scores = contender.score(case.changed)
        found.append(Trial(case.faults, within(scores, case.faults).select(untouched.columns)))
    return clear_of(untouched, known), found


def judge(contender: Contender, healthy: pl.DataFrame, found: Sequence[Trial], false_alarm_share: float) -> Outcome:
    if not healthy["score"].count():
        raise InputError("Expected some cell-days without a fault to set a threshold on, got none. Give more records.")
    matched = recall(healthy, found, pl.col("score") > matched_threshold(healthy, false_alarm_share))
    return Outcome(
        contender.name, matched, recall(healthy, found, pl.col("alarm")) if contender.has_thresholds else None
    )


def _incident_rates(split: Split, settings: Settings, known: pl.DataFrame) -> IncidentRates:
    spans: dict[str, list[tuple[int, int]]] = {}
    for cell, start, end in known.select("cell_id", "start", "end").iter_rows():
        spans.setdefault(cell, []).append((start, end))
    unexplained = []
    for incident in replay(split.model, split.test, settings).incidents:
        first, last = seconds(incident.started_at), seconds(incident.last_seen_at or incident.started_at)
        if not any(start <= last and first < end for cell in incident.cells for start, end in spans.get(cell, ())):
            unexplained.append(incident)
    return IncidentRates(
        total=len(unexplained) / split.test_days,
        critical=sum(incident.severity == "critical" for incident in unexplained) / split.test_days,
        service_lost=sum(incident.service_lost for incident in unexplained) / split.test_days,
        budget=sum(group.detector.summary.warnings_per_day for group in split.model.groups.values()),
    )
