"""Compiled steps for rows with missing values.

With P the precision matrix and m the missing KPIs, the missing residuals have mean -P_mm⁻¹ P_mo d_o and covariance
P_mm⁻¹. Filling that mean in gives the marginal Mahalanobis distance, and |Σ_oo| = |Σ| |P_mm|. So a row needs only a
factor of its small missing block. Lanes here are the components of one band.
"""

import math

import numpy as np

from cellwatch_models.mixture.lanes import NARROW, compiled, if_less, narrow, store
from cellwatch_models.mixture.layout import Floats, Integers, Tables, Workspace


@compiled
def _factor_block(precisions: Floats, group: int, band: int, gaps: Integers, row: int, factor: Floats) -> None:
    """The Cholesky factor of P_mm, with reciprocals on its diagonal."""
    for a in range(gaps[row, gaps.shape[1] - 1]):
        for b in range(a + 1):
            entry = narrow(precisions, (group, band, gaps[row, a], gaps[row, b]))
            rest = entry
            for c in range(b):
                rest -= narrow(factor, (a, c)) * narrow(factor, (b, c))
            if b < a:
                store(factor, (a, b), rest * narrow(factor, (b, b)))
            else:
                least = entry * 1e-15
                store(factor, (a, a), 1.0 / math.sqrt(if_less(least, rest, rest, least)))


@compiled
def _solve(factor: Floats, first: int | np.int64, size: int, solution: Floats) -> None:
    """Multiply by P_mm⁻¹ in place. Entries before `first` are taken as zero, and are not solved for."""
    for a in range(first, size):
        rest = narrow(solution, a)
        for b in range(first, a):
            rest -= narrow(factor, (a, b)) * narrow(solution, b)
        store(solution, a, rest * narrow(factor, (a, a)))
    for back in range(size - first):
        a = size - 1 - back
        rest = narrow(solution, a)
        for b in range(a + 1, size):
            rest -= narrow(factor, (b, a)) * narrow(solution, b)
        store(solution, a, rest * narrow(factor, (a, a)))


@compiled
def fill_gaps(tables: Tables, group: int, row: int, work: Workspace) -> None:
    """Set one row's `fills` and `gap_terms`."""
    precisions, means = tables.band_precisions, tables.band_means
    values, gaps, factor, observed, solution = work.values, work.gaps, work.factor, work.observed, work.solution
    p = len(values)
    size = gaps[row, p]
    for band in range(means.shape[1]):
        _factor_block(precisions, group, band, gaps, row, factor)
        zero = narrow(means, (group, band, 0)) * 0.0
        for j in range(p):
            residual = narrow(means, (group, band, j)) - values[j, row]
            store(observed, j, if_less(residual, math.inf, residual, 0.0))
        log_determinant = zero
        for a in range(size):
            # Two sums, so that neither waits on every addition.
            even, odd, gap = zero, zero, gaps[row, a]
            for pair in range(p // 2):
                even += narrow(precisions, (group, band, gap, 2 * pair)) * narrow(observed, 2 * pair)
                odd += narrow(precisions, (group, band, gap, 2 * pair + 1)) * narrow(observed, 2 * pair + 1)
            if p % 2:
                even += narrow(precisions, (group, band, gap, p - 1)) * narrow(observed, p - 1)
            store(solution, a, even + odd)
            log_determinant += math.log(narrow(factor, (a, a)))
        store(solution, p, log_determinant)
        # A typed zero: Numba would compile the step again for a literal one.
        _solve(factor, np.int64(0), size, solution)
        for a in range(size):
            for lane in range(NARROW):
                work.fills[band * NARROW + lane, gaps[row, a], row] = solution[a, lane]
        for lane in range(NARROW):
            work.gap_terms[band * NARROW + lane, row] = solution[p, lane]


@compiled
def add_gap_moments(tables: Tables, group: int, row: int, work: Workspace) -> None:
    """Add one row's conditional covariances, weighted by its responsibilities, to `gap_moments`."""
    gaps, factor, solution, moments = work.gaps, work.factor, work.solution, work.gap_moments
    p = len(work.values)
    size = gaps[row, p]
    for band in range(len(moments)):
        for lane in range(NARROW):
            solution[p, lane] = work.shares[band * NARROW + lane, row]
        _factor_block(tables.band_precisions, group, band, gaps, row, factor)
        share = narrow(solution, p)
        for b in range(size):
            store(solution, b, share)
            for a in range(b + 1, size):
                store(solution, a, share * 0.0)
            _solve(factor, b, size, solution)
            for a in range(b, size):
                entry = (band, gaps[row, a], gaps[row, b])
                store(moments, entry, narrow(moments, entry) + narrow(solution, a))
