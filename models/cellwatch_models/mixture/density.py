"""The density that all five models share: p(x | s) = Σ_k α[s, k] f(x; μ, Σ), with f Gaussian or Student-t."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from cellwatch_models.mixture.lanes import NARROW
from cellwatch_models.mixture.layout import (
    BOUND,
    LOG_CONSTANT,
    POWER,
    TAIL_CORRECTION,
    Floats,
    Tables,
    aligned_zeros,
    bands,
)

# The share of a component's own rows that trimming keeps: three standard deviations of a Gaussian.
TRIM_COVERAGE = 0.9973


@dataclass(frozen=True)
class Density:
    weights: Floats  # (S, K)
    means: Floats  # (G, K, p), where G is S if each slot has its own components and 1 if they are shared
    covariances: Floats  # (G, K, p, p)
    degrees_of_freedom: float | None
    trim: bool

    @cached_property
    def tables(self) -> Tables:
        factors = np.linalg.cholesky(self.covariances)
        diagonals = np.diagonal(factors, axis1=2, axis2=3)
        # Inverting at a unit diagonal keeps KPIs of very different sizes from swamping each other.
        whiteners = np.linalg.inv(factors / diagonals[..., None]) / diagonals[..., None, :]
        return Tables(
            log_weights=np.log(self.weights) - np.log(diagonals).sum(axis=2),
            means=np.ascontiguousarray(self.means),
            whiteners=whiteners,
            band_means=_in_bands(self.means),
            band_precisions=_in_bands(whiteners.mT @ whiteners),
            by_observed=_by_observed(self.means.shape[2], self.degrees_of_freedom, self.trim),
            degrees_of_freedom=float(self.degrees_of_freedom or 0),
        )

    @property
    def n_parameters(self) -> int:
        n_groups, n_components, p = self.means.shape
        return int(len(self.weights) * (n_components - 1) + n_groups * n_components * p * (p + 3) // 2)


def _in_bands(array: Floats) -> Floats:
    """(G, K, ...) to (G, B, ..., NARROW). The last band is filled up with repeats."""
    n_groups, n_components, *rest = array.shape
    n_bands = bands(n_components)
    if n_components % NARROW:
        array = array.take(np.arange(n_bands * NARROW), axis=1, mode="clip")
    banded = aligned_zeros(n_groups, n_bands, *rest, NARROW)
    banded.reshape(n_groups, n_bands, -1, NARROW)[:] = array.reshape(n_groups, n_bands, NARROW, -1).mT
    return banded


@lru_cache(maxsize=32)
def _by_observed(p: int, nu: float | None, trim: bool) -> Floats:
    """The terms that depend only on how many KPIs a row has."""
    observed = np.arange(p + 1)
    terms = np.zeros((4, p + 1))
    if nu is None:
        terms[LOG_CONSTANT] = -observed / 2 * math.log(2 * math.pi)
    else:
        log_gammas = np.array([math.lgamma((nu + size) / 2) for size in observed])
        terms[LOG_CONSTANT] = log_gammas - log_gammas[0] - observed / 2 * math.log(nu * math.pi)
        terms[POWER] = (nu + observed) / 2
    # An empty row keeps a bound of 0, so that training always leaves it out.
    terms[BOUND, 1:], terms[TAIL_CORRECTION, 1:] = _trimming(observed[1:] / 2, nu) if trim else (np.inf, 1.0)
    return terms


def _trimming(half_observed: Floats, nu: float | None) -> tuple[Floats, Floats]:
    """The bound on the squared distance, and the factor that restores the scatter of the tail beyond it."""
    from scipy import special

    if nu is None:
        half_bound = special.gammaincinv(half_observed, TRIM_COVERAGE)
        return 2 * half_bound, TRIM_COVERAGE / special.gammainc(half_observed + 1, half_bound)
    # With δ the squared distance, ν / (ν + δ) follows a beta distribution.
    cut = special.betaincinv(nu / 2, half_observed, 1 - TRIM_COVERAGE)
    return nu * (1 - cut) / cut, TRIM_COVERAGE / special.betaincc(nu / 2, half_observed + 1, cut)
