"""Which of a group's KPIs are modelled, with the ratios that the settings define and those that counters imply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from cellwatch.config.settings import Settings
from cellwatch.config.training import KpiSetting
from cellwatch.errors import InputError
from cellwatch.scoring.model import Ratio, kpi_values
from cellwatch_models.detector.catalogue import infer_catalogue, most_useful, success_counters
from cellwatch_models.detector.kpi import Kpi

_CORRECTIONS = {"kind", "topic", "bad", "least_change", "full_scale"}


@dataclass(frozen=True)
class Choice:
    names: tuple[str, ...]
    ratios: tuple[Ratio, ...]
    passed_over: int
    """How many KPIs were left out only because there were too many."""

    @property
    def inputs(self) -> tuple[str, ...]:
        made_from = {ratio.name: (*ratio.numerator, *ratio.denominator) for ratio in self.ratios}
        return tuple(dict.fromkeys(column for name in self.names for column in made_from.get(name, (name,))))

    def values(self, raw: NDArray[np.float32]) -> NDArray[np.float32]:
        return kpi_values(raw, self.inputs, self.names, self.ratios)


def choose_kpis(columns: Sequence[str], sample: NDArray[np.float32], settings: Settings) -> Choice:
    """`sample` is (n, len(columns)). A KPI that the settings name in full is modelled however many there are."""
    wanted, corrected = settings.training.kpis, settings.kpis
    ratios = _defined_ratios(columns, corrected)
    defined = {ratio.name for ratio in ratios}
    usable = [
        index
        for index, name in enumerate(columns)
        if name not in defined
        and not _ignored(name, corrected)
        and (not wanted or name in corrected or any(matches(name, pattern) for pattern in wanted))
        and np.isfinite(sample[:, index]).any()
    ]
    names = [columns[index] for index in usable]

    # A few percent fewer successes are lost in the daily swing of traffic, and stand out at once as a rate.
    implied = [
        Ratio(f"{successes} / {attempts} (%)", (successes,), (attempts,), 100.0)
        for successes, attempts in success_counters(names, sample[:, usable])
        if not any((ratio.numerator, ratio.denominator) == ((successes,), (attempts,)) for ratio in ratios)
    ]
    implied = [ratio for ratio in implied if ratio.name not in columns and not _ignored(ratio.name, corrected)]
    ratios += implied
    names += [ratio.name for ratio in ratios]

    chosen = set(names)
    if len(names) > settings.training.max_kpis:
        required = {name for name in names if name in defined or name in corrected or name in wanted}
        values = kpi_values(sample, columns, names, ratios)
        chosen = set(most_useful(names, values, settings.training.max_kpis, required))
    return Choice(
        tuple(name for name in names if name in chosen),
        tuple(ratio for ratio in ratios if ratio.name in chosen),
        len(names) - len(chosen),
    )


def describe_kpis(choice: Choice, values: NDArray[np.float32], period: int, settings: Settings) -> tuple[Kpi, ...]:
    """The inferred catalogue, with the settings' corrections."""
    denominators = {ratio.name: ratio.denominator for ratio in choice.ratios}
    corrections = {}
    for name in choice.names:
        setting = settings.kpis.get(name, KpiSetting())
        corrections[name] = setting.model_dump(include=_CORRECTIONS, exclude_none=True)
        denominator = _sum_name(denominators.get(name, setting.denominator))
        if denominator in choice.names and denominator != name:
            corrections[name]["denominator"] = denominator
        elif denominator and name not in denominators:
            raise InputError(
                f"Expected the denominator of {name} to be another KPI that its cells report and that is modelled, "
                f"got {denominator}. Correct kpis.{name}.denominator."
            )
    return infer_catalogue(choice.names, values, period, corrections)


def unused_settings(columns: Sequence[str], modelled: set[str], settings: Settings) -> list[str]:
    """A note for each setting that had no effect, which is usually a misspelt name."""
    notes = []
    for name, setting in settings.kpis.items():
        if name in modelled:
            continue
        if setting.numerator and not setting.ignore:
            absent = [counter for counter in (*setting.numerator, *setting.denominator) if counter not in columns]
            why = f"no record has {', '.join(absent)}" if absent else "no group has all of its counters"
            notes.append(f"The ratio {name} is not modelled: {why}.")
        elif not any(matches(column, name) if setting.ignore else column == name for column in columns):
            notes.append(f"The settings for the KPI {name} had no effect: no record has it.")
    unmatched = [
        wanted for wanted in settings.training.kpis if not any(matches(c, wanted) for c in (*columns, *modelled))
    ]
    return [*notes, *(f"No KPI is called {wanted}." for wanted in unmatched)]


def matches(name: str, pattern: str) -> bool:
    """Only * is special, since KPI names hold brackets and question marks."""
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def _ignored(name: str, corrected: Mapping[str, KpiSetting]) -> bool:
    return any(setting.ignore and matches(name, pattern) for pattern, setting in corrected.items())


def _defined_ratios(columns: Sequence[str], corrected: Mapping[str, KpiSetting]) -> list[Ratio]:
    """Those that this group has the counters for. A denominator that is a sum becomes a KPI too: the attempts."""
    ratios = {}
    for name, setting in corrected.items():
        reported = {*setting.numerator, *setting.denominator}.issubset(columns)
        if setting.ignore or not reported or not (setting.numerator or name in columns):
            continue
        if setting.numerator:
            ratios[name] = Ratio(name, setting.numerator, setting.denominator, setting.scale)
        if len(setting.denominator) > 1:
            total = _sum_name(setting.denominator)
            ratios[total] = Ratio(total, setting.denominator)
    return list(ratios.values())


def _sum_name(counters: Sequence[str]) -> str:
    return " + ".join(counters)
