"""The five models: one estimator, and what each lets depend on the slot."""

import json
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellwatch_models.mixture import blocks, em, search
from cellwatch_models.mixture.blas import single_threaded_blas
from cellwatch_models.mixture.density import Density
from cellwatch_models.mixture.inputs import MOST_SLOTS, Rows, check_slots, check_values
from cellwatch_models.mixture.layout import Floats
from cellwatch_models.mixture.statistics import Statistics

FORMAT_VERSION = 1
HOURS = 24


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


@dataclass(eq=False)
class Mixture:
    """A density p(x | slot), fitted by EM. X is (rows, KPIs) with NaN for missing values, and slots is (rows,).

    Args:
        n_components: K. None chooses it by the Bayesian information criterion.
        random_state: The seed. The same seed and rows give the same model on any number of threads.
        degrees_of_freedom: ν for Student-t components, or None for Gaussian ones.
        trim: Leave rows beyond the 99.73% bound of every component out of each M step.
        n_slots: Slots run from 0 to this less one. None means 24, or as many as `fit` sees if that is more.
        reg_covar: Added to every variance, in units of that KPI's squared spread.
        max_iter: The most iterations on any one sample, and on all the rows.
        tol: Stop when a step moves the parameters by less than this, in nats per row.
    """

    n_components: int | None = None
    _: KW_ONLY
    random_state: int | None = None
    degrees_of_freedom: float | None = None
    trim: bool = False
    n_slots: int | None = None
    reg_covar: float = 1e-8
    max_iter: int = 200
    tol: float = 2e-4
    _fit: em.Fit | None = field(default=None, init=False, repr=False)

    uses_slots: ClassVar[bool] = False
    own_components: ClassVar[bool] = False
    one_component: ClassVar[bool] = False

    def fit(self, X: ArrayLike, slots: ArrayLike | None = None) -> Self:
        self._check_options()
        rows = self._rows(X, slots, None, self.n_slots or MOST_SLOTS)
        if not len(rows):
            raise ValueError("X must have at least one row to fit on, but has none.")
        n_slots = (self.n_slots or max(HOURS, int(rows.slots.max()) + 1)) if self.uses_slots else 1
        n_components = 1 if self.one_component else self.n_components
        with single_threaded_blas():
            self._fit = search.fit(rows, n_components, self._plan(n_slots), np.random.default_rng(self.random_state))
        return self

    def partial_fit(self, X: ArrayLike, slots: ArrayLike | None = None, *, forget: float = 0.0) -> Self:
        """Learn from more rows without the earlier ones, which lose the share `forget` of their weight."""
        if not 0 <= forget < 1:
            raise ValueError(f"forget must be at least 0 and below 1, but is {forget!r}. To start afresh, call fit.")
        if self._fit is None:
            return self.fit(X, slots)
        self._check_options()
        rows = self._known_rows(X, slots)
        if len(rows):
            density, earlier = self._fit.density, self._fit.statistics.scaled(1 - forget)
            plan = self._plan(len(density.weights))
            with single_threaded_blas():
                self._fit = em.iterate(density, rows, self._fit.spreads, plan, self.tol, earlier)
        return self

    def score_samples(self, X: ArrayLike, slots: ArrayLike | None = None) -> Floats:
        """Each row's log-likelihood over the KPIs it has: 0 for a row with none."""
        return blocks.score(self._fitted.density, self._known_rows(X, slots))

    def score(self, X: ArrayLike, slots: ArrayLike | None = None) -> float:
        """The mean log-likelihood."""
        return float(self.score_samples(X, slots).mean())

    def predict_proba(self, X: ArrayLike, slots: ArrayLike | None = None) -> Floats:
        """(rows, K): the probability that each row came from each component."""
        return blocks.responsibilities(self._fitted.density, self._known_rows(X, slots))

    def predict(self, X: ArrayLike, slots: ArrayLike | None = None) -> NDArray[np.int64]:
        """Each row's most probable component."""
        return np.asarray(self.predict_proba(X, slots).argmax(axis=1))

    @property
    def weights_(self) -> Floats:
        """(slots, K), or (K,) for a model that ignores slots."""
        return _read_only(self._fitted.density.weights, self.uses_slots)

    @property
    def means_(self) -> Floats:
        """(K, KPIs), or (slots, K, KPIs) where each slot has its own components."""
        return _read_only(self._fitted.density.means, self.own_components)

    @property
    def covariances_(self) -> Floats:
        """As `means_` with one more axis of KPIs. For Student-t components these are the scale matrices."""
        return _read_only(self._fitted.density.covariances, self.own_components)

    @property
    def n_components_(self) -> int:
        return int(self._fitted.density.weights.shape[1])

    @property
    def n_iter_(self) -> int:
        """Iterations over all the rows. Those on samples are not counted."""
        return self._fitted.n_iter

    @property
    def converged_(self) -> bool:
        return self._fitted.converged

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that `mixture_from_arrays` needs, as arrays that `numpy.savez` stores without pickling."""
        fit = self._fitted
        options = {option.name: getattr(self, option.name) for option in fields(Mixture) if option.init}
        header = {
            "format": FORMAT_VERSION,
            "model": type(self).__name__,
            "options": options,
            "tails": [fit.density.degrees_of_freedom, fit.density.trim],
            "progress": [fit.log_likelihood, fit.n_iter, fit.converged],
        }
        return {
            "header": np.frombuffer(json.dumps(header, default=np.generic.item).encode(), np.uint8).copy(),
            "weights": fit.density.weights.copy(),
            "means": fit.density.means.copy(),
            "covariances": fit.density.covariances.copy(),
            "spreads": fit.spreads.copy(),
            **{f"seen_{name}": array for name, array in asdict(fit.statistics).items()},
        }

    @property
    def _fitted(self) -> em.Fit:
        if self._fit is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fit

    def _plan(self, n_slots: int) -> em.Plan:
        return em.Plan(
            n_slots, self.own_components, self.degrees_of_freedom, self.trim, self.reg_covar, self.max_iter, self.tol
        )

    def _rows(self, X: ArrayLike, slots: ArrayLike | None, n_kpis: int | None, n_slots: int) -> Rows:
        values = check_values(X, n_kpis)
        if self.uses_slots:
            return Rows(values, check_slots(slots, len(values), n_slots))
        return Rows(values, np.zeros(len(values), np.uint8))

    def _known_rows(self, X: ArrayLike, slots: ArrayLike | None) -> Rows:
        density = self._fitted.density
        return self._rows(X, slots, density.means.shape[2], len(density.weights))

    def _check_options(self) -> None:
        def require(name: str, kind: type, least: float, most: float, optional: bool = False) -> None:
            value: Any = getattr(self, name)
            if not (optional and value is None) and not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
                noun = "a whole number" if kind is Integral else "a number"
                span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
                raise ValueError(f"{name} must be {noun} {span}{', or None' * optional}, but is {value!r}.")

        require("n_components", Integral, 1, 1000, optional=True)
        require("random_state", Integral, 0, math.inf, optional=True)
        require("degrees_of_freedom", Real, 0.1, 1e9, optional=True)
        require("n_slots", Integral, 1, MOST_SLOTS, optional=True)
        require("reg_covar", Real, 0, 1e6)
        require("max_iter", Integral, 1, math.inf)
        require("tol", Real, 0, math.inf)
        if self.trim not in (True, False):
            raise ValueError(f"trim must be True or False, but is {self.trim!r}.")


class Gaussian(Mixture):
    """One component for all slots. `n_components` and slots are ignored."""

    one_component = True


class TimeGaussian(Mixture):
    """One component for each slot. `n_components` is ignored."""

    uses_slots = own_components = one_component = True


class GMM(Mixture):
    """K components, the same in every slot. Slots are ignored."""


class TimeGMM(Mixture):
    """K components of its own for each slot. The most flexible model, and the one that needs the most rows."""

    uses_slots = own_components = True


class GPLSA(Mixture):
    """K components shared by all slots, with weights that depend on the slot."""

    uses_slots = True


def mixture_from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Mixture:
    """The model that `to_arrays` described, ready to score and to go on learning."""
    header = json.loads(arrays["header"].tobytes())
    if header["format"] > FORMAT_VERSION:
        raise ValueError(
            f"This version reads mixtures of format {FORMAT_VERSION}, but this one has format {header['format']}. "
            "Upgrade cellwatch or train again."
        )

    def floats(name: str) -> Floats:
        return np.array(arrays[name], np.float64, order="C")

    models = {model.__name__: model for model in (Gaussian, TimeGaussian, GMM, TimeGMM, GPLSA)}
    mixture = models[header["model"]](**header["options"])
    density = Density(floats("weights"), floats("means"), floats("covariances"), *header["tails"])
    statistics = Statistics(*(floats(f"seen_{part.name}") for part in fields(Statistics)))
    # The compiled code checks no bounds.
    (n_slots, n_components), p = density.weights.shape, len(arrays["spreads"])
    shape = (n_slots if mixture.own_components else 1, n_components, p)
    if density.means.shape != shape or density.covariances.shape != (*shape, p):
        raise ValueError(f"This mixture is damaged: its means and covariances should fit {shape}. Train again.")
    mixture._fit = em.Fit(density, statistics, floats("spreads"), *header["progress"])
    return mixture


def _read_only(array: Floats, by_slot: bool) -> Floats:
    """Scoring uses factors made from these arrays, so an edit to them would silently do nothing."""
    view: Floats = array[:] if by_slot else array[0]
    view.flags.writeable = False
    return view
