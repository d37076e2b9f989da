"""The compiled E step: one sweep over a block of rows, for scoring and for training.

Rows are taken a slot at a time in tiles of WIDE, one row to a lane. Lanes never mix in a score, so a row's score does
not depend on the rest of its batch.
"""

import math
from collections.abc import Callable

from numba import njit

from cellwatch_models.mixture.gaps import add_gap_moments, fill_gaps
from cellwatch_models.mixture.lanes import NARROW, WIDE, compiled, fold, if_less, narrow, prefetch, store, wide
from cellwatch_models.mixture.layout import (
    BOUND,
    LARGEST_VALUE,
    LOG_CONSTANT,
    POWER,
    TAIL_CORRECTION,
    Floats,
    Integers,
    Outputs,
    Tables,
    Workspace,
)
from cellwatch_models.source_digest import source_digest


@compiled
def _sort_by_slot(slots: Integers, order: Integers, ends: Integers) -> None:
    """A counting sort. `ends` arrives as zeros, and leaves holding where each slot's rows end in `order`."""
    for i in range(len(slots)):
        ends[slots[i]] += 1
    start = 0
    for slot in range(len(ends)):
        start, ends[slot] = start + ends[slot], start
    for i in range(len(slots)):
        order[ends[slots[i]]] = i
        ends[slots[i]] += 1


@compiled
def _load_tile(X: Floats, order: Integers, start: int, size: int, values: Floats) -> float:
    """Copy rows into lanes. Returns their sum of squares, which shows whether any value is missing or huge."""
    for row in range(size):
        source = order[start + row]
        if start + row + WIDE < len(order):
            # One slot's rows lie too far apart for the processor to see the next tile coming.
            for line in range(len(values) // NARROW + 1):
                prefetch(X, order[start + row + WIDE], line * NARROW)
        for j in range(len(values)):
            values[j, row] = X[source, j]
    for row in range(size, WIDE):
        for j in range(len(values)):
            values[j, row] = 0.0
    squares = wide(values, 0) * 0.0
    for j in range(len(values)):
        squares += wide(values, j) * wide(values, j)
    total: float = fold(squares, 0.0)
    return total


@compiled
def _find_gaps(tables: Tables, group: int, work: Workspace) -> bool:
    """Prepare a tile that may have missing values. False if it holds a value that is too large."""
    values, gaps = work.values, work.gaps
    p = len(values)
    for k in range(len(work.distances)):
        store(work.gap_terms, k, if_less(wide(values, 0), 0.0, 0.0, 0.0))
    for row in range(WIDE):
        missing = 0
        for j in range(p):
            value = values[j, row]
            if value > LARGEST_VALUE or value < -LARGEST_VALUE:
                return False
            # Written always and kept only if missing: a branch on scattered gaps would be mispredicted.
            gaps[row, missing] = j
            missing += value != value
        gaps[row, p] = missing
        for term in range(len(work.by_row)):
            work.by_row[term, row] = tables.by_observed[term, p - missing]
        if missing:
            fill_gaps(tables, group, row, work)
    return True


@compiled
def _set_residuals(means: Floats, group: int, k: int, gappy: bool, values: Floats, fills: Floats, out: Floats) -> None:
    for j in range(len(values)):
        residual = wide(values, j) - means[group, k, j]
        if gappy:
            residual = if_less(residual, math.inf, residual, wide(fills, (k, j)))
        store(out, j, residual)


@compiled
def _score_tile(tables: Tables, slot: int, group: int, gappy: bool, work: Workspace) -> None:
    """Set the tile's distances, responsibilities and scores."""
    whiteners, residuals, shares, nu = tables.whiteners, work.residuals, work.shares, tables.degrees_of_freedom
    n_components, p = len(work.distances), len(work.values)
    zero = wide(residuals, p) * 0.0
    constant, power = zero + tables.by_observed[LOG_CONSTANT, p], zero + tables.by_observed[POWER, p]
    if gappy:
        constant, power = wide(work.by_row, LOG_CONSTANT), wide(work.by_row, POWER)
    best = zero - math.inf
    for k in range(n_components):
        _set_residuals(tables.means, group, k, gappy, work.values, work.fills, residuals)
        distance = zero
        for j in range(p):
            whitened = whiteners[group, k, j, j] * wide(residuals, j)
            for i in range(j):
                whitened += whiteners[group, k, j, i] * wide(residuals, i)
            distance += whitened * whitened
        distance = if_less(distance, 1e300, distance, 1e300)
        store(work.distances, k, distance)
        penalty = power * math.log(1.0 + distance * (1.0 / nu)) if nu > 0.0 else 0.5 * distance
        log_density = tables.log_weights[slot, k] - penalty
        if gappy:
            log_density += wide(work.gap_terms, k)
        store(shares, k, log_density)
        best = if_less(best, log_density, log_density, best)
    total = zero
    for k in range(n_components):
        density = math.exp(wide(shares, k) - best)
        store(shares, k, density)
        total += density
    score = constant + best + math.log(total)
    if gappy:
        # Only an empty row has a bound of 0, and its likelihood is exactly 1.
        score = if_less(zero, wide(work.by_row, BOUND), score, 0.0)
    store(work.scores, 0, score)
    scale = 1.0 / total
    for k in range(n_components):
        store(shares, k, wide(shares, k) * scale)


@compiled
def _learn_tile(tables: Tables, slot: int, group: int, size: int, gappy: bool, work: Workspace, counts: Floats) -> None:
    """Add the scored tile to the sufficient statistics, leaving out padding, empty rows and trimmed rows."""
    residuals, moments, nu = work.residuals, work.moments, tables.degrees_of_freedom
    n_components, p = len(work.distances), len(work.values)
    if not gappy:
        for term in range(len(work.by_row)):
            store(work.by_row, term, wide(residuals, p) * tables.by_observed[term, p])
    for row in range(size, WIDE):
        work.by_row[BOUND, row] = 0.0
    kept = wide(residuals, p) * 0.0
    for k in range(n_components):
        kept = if_less(wide(work.distances, k), wide(work.by_row, BOUND), 1.0, kept)
    for k in range(n_components):
        share = wide(work.shares, k) * kept
        store(work.shares, k, share)
        counts[slot, k] = fold(share, counts[slot, k])
        weight = share * wide(work.by_row, TAIL_CORRECTION)
        if nu > 0.0:
            weight *= 2.0 * wide(work.by_row, POWER) / (nu + wide(work.distances, k))
        _set_residuals(tables.means, group, k, gappy, work.values, work.fills, residuals)
        entry = 0
        for j in range(p + 1):
            weighted = weight * wide(residuals, j)
            for i in range(j + 1):
                store(moments, (k, entry), fold(weighted * wide(residuals, i), narrow(moments, (k, entry))))
                entry += 1
    if gappy:
        for row in range(size):
            if work.gaps[row, p]:
                add_gap_moments(tables, group, row, work)


@compiled
def _drain_moments(work: Workspace, group: int, out: Floats) -> None:
    """Move the workspace's sums to the output, leaving zeros for the next set of components."""
    p = len(work.values)
    zero = narrow(work.residuals, p) * 0.0
    for k in range(len(work.moments)):
        entry = 0
        for j in range(p + 1):
            for i in range(j + 1):
                total = fold(narrow(work.moments, (k, entry)), 0.0)
                store(work.moments, (k, entry), zero)
                if j < p:
                    total += work.gap_moments[k // NARROW, j, i, k % NARROW]
                    work.gap_moments[k // NARROW, j, i, k % NARROW] = 0.0
                out[group, k, j, i] = out[group, k, i, j] = total
                entry += 1


@compiled
def _sweep_block(
    X: Floats, slots: Integers, order: Integers, ends: Integers, tables: Tables, work: Workspace, out: Outputs
) -> bool:
    """Fill in the outputs for these rows. False if a value is infinite or too large, and the outputs are then void."""
    _sort_by_slot(slots, order, ends)
    learning, own_components = len(out.counts) > 0, len(tables.means) > 1
    valid = True
    for slot in range(len(ends)):
        group = slot if own_components else 0
        start = ends[slot - 1] if slot else 0
        while valid and start < ends[slot]:
            size = WIDE if ends[slot] - start > WIDE else ends[slot] - start
            gappy = not _load_tile(X, order, start, size, work.values) < LARGEST_VALUE
            if gappy and not _find_gaps(tables, group, work):
                valid = False
                break
            _score_tile(tables, slot, group, gappy, work)
            for row in range(size):
                out.scores[order[start + row]] = work.scores[0, row]
            if len(out.responsibilities):
                for row in range(size):
                    for k in range(len(work.distances)):
                        out.responsibilities[order[start + row], k] = work.shares[k, row]
            if learning:
                _learn_tile(tables, slot, group, size, gappy, work, out.counts)
            start += size
        if learning and (own_components or slot == len(ends) - 1):
            _drain_moments(work, group, out.moments)
    return valid


def _compile(digest: int) -> Callable[..., bool]:
    def sweep(
        X: Floats, slots: Integers, order: Integers, ends: Integers, tables: Tables, work: Workspace, out: Outputs
    ) -> bool:
        return digest > 0 and _sweep_block(X, slots, order, ends, tables, work, out)

    options = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return njit(cache=True, nogil=True, **options)(sweep)  # type: ignore[no-any-return]


sweep_block = _compile(source_digest())
