"""Where EM starts: each KPI's spread, and k-means on a few rows."""

import numpy as np

from cellwatch_models.mixture.inputs import Rows, refuse_huge_values
from cellwatch_models.mixture.layout import LARGEST_VALUE, Floats

LLOYD_STEPS = 4
# The median gap between neighbouring twentieths of a Gaussian, in standard deviations.
GAUSSIAN_GAP = 0.16


def measure_kpis(rows: Rows, sample: Rows) -> tuple[Floats, Floats]:
    """A typical value and a spread for each KPI: 0 and 1 for an empty one.

    The spread comes from the median gap between quantiles of the distinct values. Unlike a standard deviation, it is
    not inflated by outliers or by the space between distant clusters.
    """
    p = rows.values.shape[1]
    centres, spreads = np.zeros(p), np.ones(p)
    for j in range(p):
        distinct = _distinct(sample.values[:, j].astype(np.float64))
        if len(distinct) < 2 and len(sample) < len(rows):
            distinct = _distinct(rows.values[:, j].astype(np.float64))
        if len(distinct):
            centres[j] = distinct[len(distinct) // 2]
            # A constant has no spread of its own. This one absorbs its rounding to float32.
            spreads[j] = max(1, abs(centres[j]) / 100)
        if len(distinct) > 1:
            n_gaps = min(len(distinct) - 1, 20)
            gaps = np.sort(np.diff(distinct[np.arange(n_gaps + 1) * (len(distinct) - 1) // n_gaps]))
            spreads[j] = gaps[(n_gaps - 1) // 2] * n_gaps / 20 / GAUSSIAN_GAP
    # No spread may be finer than float64 resolves a mean.
    return centres, np.maximum(spreads, np.abs(centres) * 1e-11 + 1 / LARGEST_VALUE)


def _distinct(column: Floats) -> Floats:
    return np.unique(column[np.abs(column) <= LARGEST_VALUE])


def draw_points(rows: Rows, n_groups: int, n_components: int, random: np.random.Generator) -> Floats:
    """(G, n, p): the rows to cluster. A slot with few rows repeats them, and one with none takes any."""
    groups = [np.arange(len(rows))]
    if n_groups > 1:
        groups = [own if len(own := np.flatnonzero(rows.slots == slot)) else groups[0] for slot in range(n_groups)]
    size = min(len(rows) // n_groups + n_components, max(n_components * (12 * rows.values.shape[1] + 50), 512))
    picks = np.array([np.resize(random.permutation(group), size) for group in groups])
    points: Floats = rows.values[picks].astype(np.float64)
    refuse_huge_values(points.reshape(-1, points.shape[2]))
    return points


def clip_tails(points: Floats) -> Floats:
    """Pull in each KPI's outer twentieths, so that outliers can neither claim a cluster nor widen one."""
    ordered, last = np.sort(points, axis=-2), (~np.isnan(points)).sum(axis=-2, keepdims=True) - 1
    tail = np.maximum(last // 20, 0)
    return np.clip(points, np.take_along_axis(ordered, tail, -2), np.take_along_axis(ordered, last - tail, -2))


def cluster(
    points: Floats, n_components: int, centres: Floats, spreads: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """k-means on standardised KPIs. Returns means (G, K, p) and diagonal covariances (G, K, p, p)."""
    points = points - centres
    missing = np.isnan(points)
    observed = 1.0 - missing
    seen = np.maximum(observed.sum(axis=1, keepdims=True), 1)
    points[missing] = 0
    middles = points.sum(axis=1, keepdims=True) / seen
    points = (points - middles) * observed
    scales = np.sqrt((points**2).sum(axis=1, keepdims=True) / seen)
    scales = np.where(scales > 1e-6 * spreads, scales, spreads)
    means, scatters = _k_means(points / scales, observed, n_components, random)
    variances = np.where(scatters > 1e-20, scatters / seen, 1) * scales**2
    covariances = np.repeat(variances[..., None] * np.eye(len(spreads)), n_components, axis=1)
    return centres + middles + means * scales, covariances


def _k_means(points: Floats, observed: Floats, n_components: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Cluster several sets of points at once, over their observed KPIs. Returns centres, and scatters about them."""
    n_sets, n, _ = points.shape
    sets = np.arange(n_sets)[:, None]
    norms = (points**2).sum(axis=2, keepdims=True)
    terms = np.ascontiguousarray(np.concatenate([-2 * points, observed, norms], axis=2).mT)

    def distances_to(centres: Floats) -> Floats:
        factors = np.concatenate([centres, centres**2, np.ones((*centres.shape[:2], 1))], axis=2)
        distances: Floats = factors @ terms
        return distances

    # Greedy k-means++: each centre is the best of a few points, drawn in proportion to their squared distances.
    centres = np.repeat(points[sets, random.integers(n, size=(n_sets, 1))], n_components, axis=1)
    nearest = distances_to(centres[:, :1])
    for k in range(1, n_components):
        cumulative = nearest.cumsum(axis=2)
        draws = random.random((n_sets, 6, 1)) * cumulative[..., -1:]
        candidates = points[sets, (cumulative >= draws).argmax(axis=2)]
        trials = np.minimum(distances_to(candidates), nearest)
        best = trials.sum(axis=2).argmin(axis=1)[:, None]
        centres[:, k : k + 1], nearest = candidates[sets, best], trials[sets, best]
    for _ in range(LLOYD_STEPS):
        labels = distances_to(centres).argmin(axis=1)
        members = (labels[:, None] == np.arange(n_components)[:, None]).astype(np.float64)
        sizes = members @ observed
        centres = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centres)
    scatters = ((points - centres[sets, labels]) ** 2 * observed).sum(axis=1, keepdims=True)
    # In one order for every set, so that a slot without rows can borrow component k from the others.
    return centres[sets, centres[..., 0].argsort(axis=1)], scatters
