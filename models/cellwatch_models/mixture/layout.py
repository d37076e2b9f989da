"""The arrays that the compiled kernels read and write.

Shapes use S slots, K components, p KPIs, and G sets of components: S if each slot has its own, else 1. Components
are also cut into B bands of NARROW, so that a row with gaps is solved for a whole band at once.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.mixture.lanes import NARROW, WIDE

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Above any float32, and far enough below float64's limit that no product in the kernels overflows.
LARGEST_VALUE = 1e50

# The rows of `Tables.by_observed`, whose columns are the number of KPIs observed.
LOG_CONSTANT, POWER, BOUND, TAIL_CORRECTION = range(4)


class Tables(NamedTuple):
    """A mixture, prepared for scoring."""

    log_weights: Floats  # (S, K): log α - ½ log |Σ|
    means: Floats  # (G, K, p)
    whiteners: Floats  # (G, K, p, p): the inverse of Σ's lower Cholesky factor
    band_means: Floats  # (G, B, p, NARROW)
    band_precisions: Floats  # (G, B, p, p, NARROW)
    by_observed: Floats  # (4, p + 1)
    degrees_of_freedom: float  # 0 for a Gaussian


class Workspace(NamedTuple):
    """One thread's scratch arrays for a tile of WIDE rows."""

    values: Floats  # (p, WIDE)
    residuals: Floats  # (p + 1, WIDE): from one component's mean, and then a row of ones
    fills: Floats  # (B NARROW, p, WIDE): the expected residuals of missing values
    gap_terms: Floats  # (B NARROW, WIDE): what leaving those values out adds to the log density
    by_row: Floats  # (4, WIDE): `Tables.by_observed` for each row
    distances: Floats  # (K, WIDE): squared Mahalanobis distances
    shares: Floats  # (B NARROW, WIDE): log densities, and then responsibilities
    scores: Floats  # (1, WIDE)
    gaps: Integers  # (WIDE, p + 1): each row's missing KPIs, with their number in the last column
    factor: Floats  # (p, p, NARROW)
    observed: Floats  # (p, NARROW): one row's observed residuals, negated, with zeros in its gaps
    solution: Floats  # (p + 1, NARROW)
    moments: Floats  # (K, (p + 1)(p + 2) / 2, NARROW): lower triangles, still to be summed over the last axis
    gap_moments: Floats  # (B, p, p, NARROW): summed conditional covariances


class Outputs(NamedTuple):
    """What a sweep over n rows fills in. An array with no rows is not wanted."""

    scores: Floats  # (n,)
    responsibilities: Floats  # (n, K)
    counts: Floats  # (S, K)
    moments: Floats  # (G, K, p + 1, p + 1): weighted sums of products of (x - μ, 1)


def bands(n_components: int) -> int:
    return -(-n_components // NARROW)


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line: a vector load that straddles two costs double."""
    spare = np.zeros(prod(shape) + NARROW)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + prod(shape)].reshape(shape)


@lru_cache(maxsize=64)
def workspace(thread: int, n_components: int, p: int) -> Workspace:
    """Kept for each thread, because allocating it takes longer than scoring a small batch."""
    n_bands = bands(n_components)
    work = Workspace(
        values=aligned_zeros(p, WIDE),
        residuals=aligned_zeros(p + 1, WIDE),
        fills=aligned_zeros(n_bands * NARROW, p, WIDE),
        gap_terms=aligned_zeros(n_bands * NARROW, WIDE),
        by_row=aligned_zeros(4, WIDE),
        distances=aligned_zeros(n_components, WIDE),
        shares=aligned_zeros(n_bands * NARROW, WIDE),
        scores=aligned_zeros(1, WIDE),
        gaps=np.zeros((WIDE, p + 1), np.int64),
        factor=aligned_zeros(p, p, NARROW),
        observed=aligned_zeros(p, NARROW),
        solution=aligned_zeros(p + 1, NARROW),
        moments=aligned_zeros(n_components, (p + 1) * (p + 2) // 2, NARROW),
        gap_moments=aligned_zeros(n_bands, p, p, NARROW),
    )
    work.residuals[p] = 1.0
    return work
