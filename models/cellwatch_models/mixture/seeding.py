"""Where EM starts: each KPI's spread, and k-means on a few rows."""

import numpy as np

from cellwatch_models.mixture.inputs import Rows, refuse_huge_values
from cellwatch_models.mixture.layout import Floats, Integers

LLOYD_STEPS = 5
# The median gap between neighbouring twentieths of a Gaussian, in standard deviations.
GAUSSIAN_GAP = 0.16


def measure_kpis(rows: Rows, sample: Rows) -> tuple[Floats, Floats]:
    """A typical value and a spread for each KPI: 0 and 1 for an empty one, and a spread of 1 for a constant one.

    The spread comes from the median gap between quantiles of the distinct values. Unlike a standard deviation, it is
    not inflated by outliers or by the space between distant clusters.
    """
    p = rows.values.shape[1]
    centres, spreads = np.zeros(p), np.ones(p)
    for j in range(p):
        distinct = _distinct(sample.values[:, j])
        if len(distinct) < 2 and len(sample) < len(rows):
            distinct = _distinct(rows.values[:, j].astype(np.float64))
        if len(distinct):
            centres[j] = distinct[len(distinct) // 2]
        if len(distinct) > 1:
            refuse_huge_values(np.where(np.arange(p) == j, distinct[[0, -1], None], 0))
            n_gaps = min(len(distinct) - 1, 20)
            gaps = np.sort(np.diff(distinct[np.arange(n_gaps + 1) * (len(distinct) - 1) // n_gaps]))
            spreads[j] = gaps[(n_gaps - 1) // 2] * n_gaps / 20 / GAUSSIAN_GAP
    return centres, np.maximum(spreads, 1e-100)


def _distinct(column: Floats) -> Floats:
    return np.unique(column[~np.isnan(column)])


def k_means(points: Floats, n_components: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Cluster several sets of points (sets, n, p) at once. Returns centres (sets, K, p) and variances (sets, p)."""
    n_sets, n, _ = points.shape
    sets = np.arange(n_sets)[:, None]
    columns = np.ascontiguousarray(points.mT)
    norms = np.einsum("sni,sni->sn", points, points)[:, None]

    def distances_to(centres: Floats) -> Floats:
        distances: Floats = (-2 * centres) @ columns
        distances += norms
        distances += (centres**2).sum(axis=2, keepdims=True)
        return distances

    # Greedy k-means++: each centre is the best of a few points, drawn in proportion to their squared distances.
    centres = np.repeat(points[sets, random.integers(n, size=(n_sets, 1))], n_components, axis=1)
    nearest = distances_to(centres[:, :1])
    for k in range(1, n_components):
        cumulative = nearest.cumsum(axis=2)
        draws = random.random((n_sets, 4, 1)) * cumulative[..., -1:]
        candidates = points[sets, (cumulative >= draws).argmax(axis=2)]
        trials = np.minimum(distances_to(candidates), nearest)
        best = trials.sum(axis=2).argmin(axis=1)[:, None]
        centres[:, k : k + 1], nearest = candidates[sets, best], trials[sets, best]
    for _ in range(LLOYD_STEPS):
        labels: Integers = distances_to(centres).argmin(axis=1)
        members = (labels[:, None] == np.arange(n_components)[:, None]).astype(np.float64)
        sizes = members.sum(axis=2, keepdims=True)
        centres = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centres)
    variances = ((points - centres[sets, labels]) ** 2).mean(axis=1)
    # In one order for every set, so that a slot without rows can borrow component k from the others.
    return centres[sets, centres[..., 0].argsort(axis=1)], variances
