"""Runs the kernel over blocks of rows on all cores.

Where blocks are cut depends only on the shapes, and their sums are added in order, so no result depends on the number
of threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba
import numpy as np

from cellwatch_models.mixture.density import Density
from cellwatch_models.mixture.inputs import Rows, refuse_huge_values
from cellwatch_models.mixture.kernel import sweep_block
from cellwatch_models.mixture.layout import Floats, Outputs, workspace
from cellwatch_models.mixture.statistics import Statistics

Result = TypeVar("Result")

# About a millisecond of work: enough to be worth handing to another thread.
OPERATIONS_PER_BLOCK = 20_000_000

_NO_TABLE, _NO_MOMENTS = np.empty((0, 0)), np.empty((0, 0, 0, 0))


def score(density: Density, rows: Rows) -> Floats:
    scores = np.empty(len(rows))

    def score_block(block: slice) -> None:
        _sweep(density, rows, block, Outputs(scores[block], _NO_TABLE, _NO_TABLE, _NO_MOMENTS))

    deque(_map_blocks(score_block, density, len(rows)), maxlen=0)
    return scores


def responsibilities(density: Density, rows: Rows) -> Floats:
    shares = np.empty((len(rows), density.weights.shape[1]))

    def share_block(block: slice) -> None:
        _sweep(density, rows, block, Outputs(np.empty(block.stop - block.start), shares[block], _NO_TABLE, _NO_MOMENTS))

    deque(_map_blocks(share_block, density, len(rows)), maxlen=0)
    return shares


def expect(density: Density, rows: Rows) -> tuple[Statistics, float]:
    """The E step: sufficient statistics, and the mean log-likelihood."""
    n_groups, n_components, p = density.means.shape

    def zeros() -> tuple[Floats, Floats]:
        return np.zeros(density.weights.shape), np.zeros((n_groups, n_components, p + 1, p + 1))

    def sum_block(block: slice) -> Outputs:
        out = Outputs(np.empty(block.stop - block.start), _NO_TABLE, *zeros())
        _sweep(density, rows, block, out)
        return out

    (counts, moments), total = zeros(), 0.0
    for out in _map_blocks(sum_block, density, len(rows)):
        counts += out.counts
        moments += out.moments
        total += float(out.scores.sum())
    return Statistics.from_moments(counts, moments, density.means), total / len(rows)


def _sweep(density: Density, rows: Rows, block: slice, out: Outputs) -> None:
    # One type for each argument, so that the kernel is compiled once.
    values = np.require(rows.values[block], np.float64, ("C", "A", "W"))
    slots = rows.slots[block].astype(np.int64)
    order, ends = np.empty(len(values), np.int64), np.zeros(len(density.weights), np.int64)
    work = workspace(threading.get_ident(), *density.means.shape[1:])
    if not sweep_block(values, slots, order, ends, density.tables, work, out):
        refuse_huge_values(rows.values)


def _map_blocks(function: Callable[[slice], Result], density: Density, n_rows: int) -> Iterator[Result]:
    _, n_components, p = density.tables.means.shape
    most = max(OPERATIONS_PER_BLOCK // (n_components * (p * p // 2 + 30) + 20 * p + 100), 256 * len(density.weights))
    # An even number, which most machines share out without a core left idle.
    n_blocks = 2 * -(-n_rows // (2 * most)) if 2 * n_rows > most else 1
    blocks = (slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks))
    n_threads = numba.config.NUMBA_NUM_THREADS
    if n_blocks <= 1 or n_threads == 1:
        yield from map(function, blocks)
        return
    pool = _pool(os.getpid(), n_threads)
    # Only a few blocks are in hand at a time, so that their sums cannot pile up.
    pending: deque[Future[Result]] = deque()
    for block in blocks:
        pending.append(pool.submit(function, block))
        if len(pending) > 4 * n_threads:
            yield pending.popleft().result()
    for future in pending:
        yield future.result()


@cache
def _pool(process: int, n_threads: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(n_threads, thread_name_prefix="mixture")
