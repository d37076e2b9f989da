"""Which cells form a group: those that the records or the inventory put together, or that report the same KPIs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellwatch.training.spool import Census

_SAME_FAMILY = 0.6
"""Two sets of KPIs are one family when the larger holds more than this share of the smaller."""
_USUAL = 0.2
"""A KPI is a family's own when this share of its cells report it."""
_WORTH_MODELLING = 0.01
_NEVER = np.iinfo(np.int32).min
_VENDORS = {
    "huawei-lte": r"L\.[A-Z]",
    "huawei-nr": r"N\.[A-Z]",
    "huawei-umts": r"VS\.[A-Z]",
    "ericsson": r"pm[A-Z]",
    "nokia-lte": r"M8\d{3}C\d|LTE_\d{3,4}[a-z]",
    "nokia-nr": r"M55\d{3}C\d|NR_\d{3,4}[a-z]",
    "zte": r"C[36]\d{8}",
}


@dataclass(frozen=True)
class Family:
    name: str
    cells: pl.DataFrame
    """Its rows of the census."""
    kpis: tuple[str, ...]
    """Those that enough of its cells report."""


@dataclass
class _Cluster:
    name: str | None
    members: list[NDArray[np.int64]]
    reporters: NDArray[np.int64]
    size: int

    @property
    def kpis(self) -> NDArray[np.bool_]:
        return self.reporters >= min(_USUAL * self.size, self.reporters.max())


def find_families(census: Census, earlier: Mapping[str, Sequence[str]]) -> list[Family]:
    """Largest first. `earlier` gives the KPIs of the active model's groups, whose names are kept.

    A cell goes by the KPIs that it reported at any time in its last day. So scattered blanks change nothing, and a
    cell that moved to another vendor is with that vendor.
    """
    hours, columns = census.last_reported.fill_null(_NEVER).to_numpy(), np.array(census.last_reported.columns)
    ever, lately = hours != _NEVER, hours > hours.max(axis=1, keepdims=True) - 24
    # A cell that is down may report little but its availability, which does not say whose it is.
    reports = np.where((4 * lately.sum(axis=1) > ever.sum(axis=1))[:, None], lately, ever)
    alike = (
        census.cells.select("group", kpis=pl.Series([row.tobytes() for row in np.packbits(reports, axis=1)]))
        .with_row_index()
        .group_by("group", pl.when(pl.col("group").is_null()).then("kpis"), maintain_order=True)
        .agg("index")
    )
    clusters = []
    for name, indices in zip(alike["group"], alike["index"], strict=True):
        members = indices.to_numpy().astype(np.int64)
        clusters.append(_Cluster(name, [members], reports[members].sum(axis=0), len(members)))
    nameless = [cluster for cluster in clusters if cluster.name is None]
    while len(merged := _merge(nameless)) < len(nameless):
        nameless = merged
    # Cells that an inventory misses join a larger group like them. A few that it sets apart do not draw in the rest.
    clusters = _merge([*(cluster for cluster in clusters if cluster.name is not None), *nameless])

    clusters.sort(key=lambda cluster: -cluster.size)
    names = _names([(cluster.name, set(columns[cluster.kpis].tolist())) for cluster in clusters], earlier)
    claimed = np.any([cluster.kpis for cluster in clusters], axis=0)
    families = []
    for name, cluster in zip(names, clusters, strict=True):
        members = np.sort(np.concatenate(cluster.members))
        # A KPI that has gone quiet may come back, unless it is another family's and a cell brought it along.
        reporters = np.where(claimed & ~cluster.kpis, cluster.reporters, ever[members].sum(axis=0))
        kpis = columns[reporters >= _WORTH_MODELLING * reporters.max()]
        families.append(Family(name, census.cells[members], tuple(kpis.tolist())))
    return families


def _merge(clusters: list[_Cluster]) -> list[_Cluster]:
    """Each nameless cluster joins the most alike of those before it.

    The populous go first, so that a few cells with two vendors' KPIs cannot tie the two together.
    """
    kept: list[_Cluster] = []
    kpis = np.zeros((len(clusters), len(clusters[0].reporters) if clusters else 0), bool)
    for cluster in sorted(clusters, key=lambda c: (-c.size, c.name is None, -int(c.kpis.sum()))):
        own, others = cluster.kpis, kpis[: len(kept)]
        shared = others[:, own].sum(axis=1)
        shared[shared <= _SAME_FAMILY * np.minimum(others.sum(axis=1), own.sum())] = 0
        if cluster.name is None and shared.any():
            best = int(shared.argmax())
            kept[best].members += cluster.members
            kept[best].reporters += cluster.reporters
            kept[best].size += cluster.size
            kpis[best] = kept[best].kpis
        else:
            kpis[len(kept)] = own
            kept.append(cluster)
    return kept


def _names(families: list[tuple[str | None, set[str]]], earlier: Mapping[str, Sequence[str]]) -> list[str]:
    names = [name for name, _ in families]
    inferred = names.count(None)
    matches = [
        (-len(kpis.intersection(inputs)) / len(inputs), index, name)
        for index, (_, kpis) in enumerate(families)
        for name, inputs in earlier.items()
        if len(kpis.intersection(inputs)) > _SAME_FAMILY * min(len(inputs), len(kpis))
    ]
    for _, index, name in sorted(matches):
        if names[index] is None and name not in names:
            names[index] = name
    for index, (_, kpis) in enumerate(families):
        if names[index] is None:
            own = kpis.difference(*(other for _, other in families if other is not kpis)) or kpis
            stem = _label(sorted(own)) if inferred > 1 else "main"
            choices = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
            names[index] = next(choice for choice in choices if choice not in names and choice not in earlier)
    return [name for name in names if name is not None]


def _label(kpis: list[str]) -> str:
    """The vendor whose style the names are in, or else the word they start with, or else the first of them."""
    for vendor, style in _VENDORS.items():
        if 2 * sum(re.match(style, kpi) is not None for kpi in kpis) > len(kpis):
            return vendor
    words = [re.findall(r"[^\W_]+", kpi.lower()) or ["kpi"] for kpi in kpis]
    return ("-".join(words[0]) if len({first for first, *_ in words}) > 1 else words[0][0])[:40]
