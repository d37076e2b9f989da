"""Autocorrelated noise that can be read at any time without running through the times before."""

import numpy as np

from cellwatch.simulation.layout import Floats, Ints


def generator(*key: int) -> np.random.Generator:
    return np.random.default_rng([part % 2**64 for part in key])


def drift(key: tuple[int, ...], times: Ints, memory: int, series: int) -> Floats:
    """Independent series of variance 1 that forget their past in about `memory` seconds, shape (times, series).

    Each passes through random knots `memory` apart, drawn from the knot's own number.
    """
    before, into = np.divmod(times, memory)
    numbers = range(int(before[0]), int(before[-1]) + 2)
    knots = np.stack([generator(*key, memory, number).standard_normal(series, dtype=np.float32) for number in numbers])
    # Sine and cosine weights keep the variance the same between knots as on them.
    angle = (into / memory * np.pi / 2).astype(np.float32)[:, None]
    values: Floats = knots[before - before[0]] * np.cos(angle) + knots[before - before[0] + 1] * np.sin(angle)
    return values
