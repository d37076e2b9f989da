"""Timing and printing for the classifier benchmarks."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

Result = TypeVar("Result")


def cpu_timed(function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def gap(ours: ArrayLike, theirs: ArrayLike) -> str:
    """The mean of paired differences, in points, with its standard error."""
    points = 100 * (np.asarray(ours) - np.asarray(theirs))
    return f"{points.mean():+.2f} ± {points.std(ddof=1) / np.sqrt(len(points)):.2f}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.3f}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
