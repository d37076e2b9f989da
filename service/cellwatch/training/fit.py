"""Fit a model to records, one group after another.

What a group's cells share (catalogue, mixture, thresholds) is fitted on a bounded sample of whole cells. Their
profiles are then fitted shard by shard on an executor.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from cellwatch.config.settings import Settings
from cellwatch.errors import InputError, LimitError
from cellwatch.pipeline.places import load_inventory
from cellwatch.records.batch import Batch
from cellwatch.records.conventions import Conventions
from cellwatch.scoring.model import GroupModel, Model
from cellwatch.training.choices import choices_in
from cellwatch.training.families import Family, find_families
from cellwatch.training.kpis import Choice, choose_kpis, describe_kpis, unused_settings
from cellwatch.training.period import learn_period
from cellwatch.training.shards import (
    Tally,
    is_stray,
    open_executor,
    profile_shard,
    read_rows,
    sample_cells,
    split_cells,
)
from cellwatch.training.spool import Census, Spool
from cellwatch_models.detector import Detector, DetectorOptions, Rows, TooLittleHistoryError
from cellwatch_models.detector.kpi import Kpi

Progress = Callable[[str, float], None]
"""Told the stage that has begun, and how much of the whole is done."""

MAX_GROUPS = 200
SAMPLE_VALUES = 12_000_000
SHARD_VALUES = 6_000_000
_NARROWEST = 24
"""A record with fewer KPIs is counted as this many values, for its id, its times and the detector's work on it."""
_LEAST_RECORDS = 3
_PERIOD_SAMPLE_RECORDS = 200_000
_DAY = 86_400


def fit_model(
    batch: Batch,
    settings: Settings,
    conventions: Conventions,
    progress: Progress | None = None,
    previous: Model | None = None,
) -> Model:
    """A model of records that are in memory. It is not saved."""
    spool = Spool()
    spool.add(load_inventory(settings).apply(batch))
    return fit_spool(spool, settings, conventions, progress, previous)


def fit_spool(
    spool: Spool,
    settings: Settings,
    conventions: Conventions,
    progress: Progress | None = None,
    previous: Model | None = None,
) -> Model:
    """`previous` is the model to be replaced. It lends its groups' names and, with `training.update`, its mixtures."""
    if settings.training.dask:
        spool.spill()
    census, notes = _established_cells(spool.census())
    earlier = previous.groups if previous else {}
    families = find_families(census, {name: group.inputs for name, group in earlier.items()})
    if len(families) > MAX_GROUPS:
        raise LimitError(
            f"Expected at most {MAX_GROUPS} groups of cells, got {len(families):,}. A group is a vendor and "
            "technology: check the group column, and that cells do not each name their KPIs differently."
        )
    period = 60 * (settings.training.period_minutes or 0) or learn_period(
        spool.select(sample_cells(census.cells, _PERIOD_SAMPLE_RECORDS, at_least=30)).read()
    )

    groups: dict[str, GroupModel] = {}
    fitted, refusals = [], []
    with open_executor(settings.training.dask) as executor:
        for index, family in enumerate(families):
            report = partial(_report, progress, family.name if len(families) > 1 else None, index, len(families))
            options = _detector_options(settings, family.cells.height, census.cells.height)
            fitter = _GroupFitter(family, spool, period, settings, options, executor, report, earlier.get(family.name))
            try:
                groups[family.name] = fitter.fit()
            except TooLittleHistoryError as error:
                refusals.append(str(error))
                notes.append(f"Group {family.name} ({family.cells.height:,} cells) is not modelled. {error}")
            else:
                fitted.append(fitter)
                notes += fitter.notes
    if not groups:
        raise InputError(refusals[0])

    modelled = {kpi.name for group in groups.values() for kpi in group.detector.kpis}
    notes += unused_settings(census.last_reported.columns, modelled, settings)
    return Model(
        version="",
        period=period,
        timezone=settings.timezone or conventions.timezone,
        conventions=conventions,
        trained_at=datetime.now(UTC),
        first=min(fitter.span[0] for fitter in fitted),
        last=max(fitter.span[1] for fitter in fitted),
        groups=groups,
        records=sum(fitter.records for fitter in fitted),
        choices=choices_in(settings),
        notes=tuple(notes),
    )


def _established_cells(census: Census | None) -> tuple[Census, list[str]]:
    if census is None:
        raise InputError("Expected records with at least one numeric KPI, got none. See `cellwatch convert`.")
    established = census.cells["records"] >= _LEAST_RECORDS
    if not established.any():
        raise InputError(
            f"Expected days of records for each cell, got at most {census.cells['records'].max()!s} a cell. "
            "Train on more history: two weeks is best."
        )
    strays = (~established).sum()
    notes = [f"Cell ids left out for having fewer than {_LEAST_RECORDS} records: {strays:,}."] if strays else []
    return Census(census.cells.filter(established), census.last_reported.filter(established)), notes


def _detector_options(settings: Settings, group_cells: int, network_cells: int) -> DetectorOptions:
    """The budget is the network's, and its groups share it by size."""
    training = settings.training
    options = DetectorOptions(
        model=training.model,
        components=training.components,
        pooled=training.pooled,
        seed=training.seed,
        warnings_per_day=training.warnings_per_day,
        criticals_per_day=training.criticals_per_day,
    )
    warnings, criticals = (budget * (group_cells / network_cells) for budget in options.budget(network_cells))
    return replace(options, warnings_per_day=warnings, criticals_per_day=criticals)


def _report(progress: Progress | None, group: str | None, index: int, groups: int, stage: str, done: float) -> None:
    if progress:
        progress(f"{group}: {stage}" if group else stage, (index + done) / groups)


@dataclass
class _GroupFitter:
    family: Family
    spool: Spool
    period: int
    settings: Settings
    options: DetectorOptions
    executor: Executor
    progress: Progress
    previous: GroupModel | None
    notes: list[str] = field(default_factory=list)
    span: tuple[int, int] = (0, 0)
    records: int = 0

    def fit(self) -> GroupModel:
        self.progress("describing KPIs", 0.0)
        choice, sample = self._sample()
        self._note_if_brief(sample)
        kpis = describe_kpis(choice, sample.values, self.period, self.settings)
        cells = self.family.cells
        detector = Detector.fit(
            sample,
            kpis,
            self.period,
            self.options,
            network_cells=cells.height,
            progress=lambda stage, done: self.progress(stage, 0.1 + 0.6 * done),
            warm_start=self._warm_start(kpis),
        )
        dated = sample.times[~is_stray(sample)]
        self.span = (int(dated.min()), int(dated.max())) if len(dated) else (0, 0)
        tally = Tally.of(sample)
        if detector.n_cells < cells.height:
            detector, tally = self._profile_every_cell(detector, choice)
        self.records = int(tally.by_hour.sum())
        # Or the model would bring back cells that the service has retired. A candidate ends a day before the present.
        gone_after = max(self.settings.incidents.retire_days - 1, 1) * _DAY
        ids, reporting = cells.select("cell_id", "site_id"), tally.reporting(sample, self.span[1] - gone_after)
        return GroupModel(self.family.name, detector, ids, reporting, tally.means, choice.inputs, choice.ratios)

    def _sample(self) -> tuple[Choice, Rows]:
        columns = self.family.kpis
        sample = self._read_sample(columns)
        choice = choose_kpis(columns, sample.values, self.settings)
        if not choice.names:
            raise TooLittleHistoryError(
                f"Expected a KPI to model, but the settings leave out all of {', '.join(columns[:8])}"
                f"{' and more' if len(columns) > 8 else ''}. Check --kpi, training.kpis and ignore."
            )
        if choice.passed_over:
            self.notes.append(
                f"Group {self.family.name} has {len(choice.names) + choice.passed_over:,} KPIs and the "
                f"{len(choice.names)} listed are modelled. Choose others with --kpi NAME (repeatable; * stands for "
                "anything) or training.kpis, or raise training.max_kpis."
            )
        if _records_in(SAMPLE_VALUES, len(columns)) == _records_in(SAMPLE_VALUES, len(choice.inputs)):
            raw = (
                sample.values if choice.inputs == columns else sample.values[:, list(map(columns.index, choice.inputs))]
            )
        else:
            sample = self._read_sample(choice.inputs)
            raw = sample.values
        return choice, replace(sample, values=choice.values(np.ascontiguousarray(raw)))

    def _read_sample(self, columns: tuple[str, ...]) -> Rows:
        cells = sample_cells(self.family.cells, _records_in(SAMPLE_VALUES, len(columns)), at_least=4)
        return read_rows(self.spool.select(cells, columns), self.period)

    def _note_if_brief(self, sample: Rows) -> None:
        days = len(np.unique(sample.local_times // _DAY))
        if days < 7:
            self.notes.append(
                f"Group {self.family.name} has records from only {days} of the week's days, so its thresholds are "
                "rough. Two weeks of history are best."
            )

    def _warm_start(self, kpis: tuple[Kpi, ...]) -> Detector | None:
        training = self.settings.training
        if not training.update:
            return None
        if self.previous:
            old = self.previous.detector
            if (
                [(kpi.name, kpi.kind) for kpi in old.kpis] == [(kpi.name, kpi.kind) for kpi in kpis]
                and (old.period, old.options.model, old.options.pooled)
                == (self.period, training.model, training.pooled)
                and training.components in (None, old.summary.components)
            ):
                return old
        self.notes.append(f"Group {self.family.name} was fitted afresh: no active model has its KPIs and options.")
        return None

    def _profile_every_cell(self, detector: Detector, choice: Choice) -> tuple[Detector, Tally]:
        shards = split_cells(self.family.cells, _records_in(SHARD_VALUES, len(choice.inputs)))
        # Each task carries the detector, so it goes without the sample's profiles.
        profile = partial(profile_shard, shared=detector.select(np.arange(1)), choice=choice)
        parts = []
        for part in self.executor.map(profile, [self.spool.select(cells, choice.inputs) for cells in shards]):
            parts.append(part)
            self.progress("profiling cells", 0.7 + 0.3 * len(parts) / len(shards))
        return Detector.joined([part[0] for part in parts]), Tally.joined([part[1] for part in parts])


def _records_in(values: int, kpis: int) -> int:
    return max(1, values // max(kpis, _NARROWEST))
