"""Sufficient statistics, and the M step that turns them into a density."""

from dataclasses import dataclass

import numpy as np

from cellwatch_models.mixture.layout import Floats, Integers

# Rows' worth of the pooled weights that every slot starts with.
WEIGHT_PSEUDO_COUNT = 0.1
# Added to each variance, relative to the sums it came from. Far above their rounding, so covariances always factor.
JITTER = 1e-10
NEGLIGIBLE = 1e-100


@dataclass(frozen=True)
class Statistics:
    counts: Floats  # (S, K): summed responsibilities
    masses: Floats  # (G, K): summed row weights, which differ from the counts under Student-t and trimming
    means: Floats  # (G, K, p)
    scatters: Floats  # (G, K, p, p): about those means

    @classmethod
    def from_moments(cls, counts: Floats, moments: Floats, origins: Floats) -> "Statistics":
        """From sums about the previous means, which lose no digits to large values such as byte counts."""
        masses, sums, squares = moments[..., -1, -1] + NEGLIGIBLE, moments[..., -1, :-1], moments[..., :-1, :-1]
        shifts = sums / masses[..., None]
        scatters = squares * (1 + JITTER * np.eye(origins.shape[2])) - masses[..., None, None] * _outer(shifts)
        return cls(counts, masses, origins + shifts, scatters)

    def __add__(self, other: "Statistics") -> "Statistics":
        masses = self.masses + other.masses
        share, apart = other.masses / masses, other.means - self.means
        between = (self.masses * share)[..., None, None] * _outer(apart) * (1 + JITTER * np.eye(apart.shape[2]))
        means = self.means + share[..., None] * apart
        return Statistics(self.counts + other.counts, masses, means, self.scatters + other.scatters + between)

    def take(self, components: Integers) -> "Statistics":
        """These components, as one row of indices for each set or one for all."""
        sets = np.arange(len(self.means))[:, None]
        counts = np.take_along_axis(self.counts, components, axis=1)
        return Statistics(counts, *(part[sets, components] for part in (self.masses, self.means, self.scatters)))

    def scaled(self, factor: float | Floats) -> "Statistics":
        scatters = self.scatters * np.asarray(factor)[..., None, None]
        return Statistics(self.counts * factor, self.masses * factor, self.means, scatters)


def estimate_weights(statistics: Statistics) -> Floats:
    pooled = statistics.counts.sum(axis=0) + 1e-10
    counts: Floats = statistics.counts + WEIGHT_PSEUDO_COUNT / pooled.sum() * pooled
    counts /= counts.sum(axis=1, keepdims=True)
    return counts


def estimate_components(statistics: Statistics, spreads: Floats, reg_covar: float) -> tuple[Floats, Floats]:
    """Means and covariances: those of maximum likelihood wherever a component has the p + 2 rows to support them.

    A thinner component makes up its rows from the covariance of all the data. So an hour with two rows stays usable,
    and a component cannot collapse onto an outlier and make it look likely.
    """
    means, scatters = statistics.means, statistics.scatters
    counts = statistics.counts if len(means) > 1 else statistics.counts.sum(axis=0, keepdims=True)
    needed = means.shape[2] + 2
    if counts.min() < needed:
        masses = statistics.masses[..., None]
        across_slots = (masses * means).sum(axis=0) / masses.sum(axis=0)
        means = np.where(counts[..., None] > 1e-10, means, across_slots)
        lacking = np.maximum(needed - counts, 0)
        scatters = scatters + lacking[..., None, None] * _pooled_covariance(statistics, spreads, needed)
        counts = counts + lacking
    return means, scatters / counts[..., None, None] + np.diag(max(reg_covar, 1e-20) * spreads**2)


def merge_closest(statistics: Statistics, spreads: Floats, reg_covar: float) -> Statistics:
    """One component fewer in each set: the two whose merging costs the least likelihood become one."""
    n_groups, n_components = statistics.masses.shape

    def likelihoods(components: Statistics) -> Floats:
        _, covariances = estimate_components(components, spreads, reg_covar)
        counts = components.counts + NEGLIGIBLE
        terms = counts * (np.log(counts) - np.linalg.slogdet(covariances)[1] / 2)
        by_set: Floats = terms.reshape(n_groups, -1, counts.shape[1]).sum(axis=1)
        return by_set

    first, second = np.triu_indices(n_components, 1)
    apart, together = likelihoods(statistics), likelihoods(statistics.take(first[None]) + statistics.take(second[None]))
    best = (apart[:, first] + apart[:, second] - together).argmin(axis=1)[:, None]
    places = np.arange(n_components - 1)
    staying = places + (places >= second[best])
    return statistics.take(staying) + statistics.take(second[best]).scaled(1.0 * (staying == first[best]))


def _pooled_covariance(statistics: Statistics, spreads: Floats, needed: int) -> Floats:
    masses, means = statistics.masses.ravel(), statistics.means.reshape(-1, len(spreads))
    apart = means - np.average(means, axis=0, weights=masses)
    between = np.einsum("c,ci,cj->ij", masses, apart, apart) * (1 + JITTER * np.eye(len(spreads)))
    count = statistics.counts.sum()
    lacking = max(needed - count, 0)
    pooled: Floats = statistics.scatters.sum(axis=(0, 1)) + between + lacking * np.diag(spreads**2)
    return pooled / float(count + lacking)


def _outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]
