"""Cross-validation for the SVM tree, on a sample small enough to hold its kernel matrix."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import pdist, squareform
from sklearn.svm import SVC

from cellwatch_models.classifiers.dissimilarity import Group

_FOLDS = 3
_COSTS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_GAMMA_FACTORS = 2.0 ** np.arange(-6, 10)
_START = (2, 6)
# A wider kernel with a higher cost fits much the same boundary, so the valley runs along the last two.
_STEPS = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, -1), (-1, 1))
_LEAST_GAIN = 0.002


class Tuned(NamedTuple):
    loss: float
    cost: float
    gamma: float
    slope: float  # turns an SVM's margin into log-odds


def sample_by_class(codes: NDArray[np.intp], size: int, random: np.random.RandomState) -> NDArray[np.intp]:
    """About `size` rows in the classes' proportions, sorted by class. A rare class keeps ten rows if it has them."""
    classes = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    return np.concatenate([random.permutation(rows)[: max(10, size * len(rows) // len(codes))] for rows in classes])


def typical_gamma(X: NDArray[np.float64]) -> float:
    """Much like `SVC`'s "scale", but from the median distance, which a few outliers cannot move."""
    distances = pdist(X, "sqeuclidean")
    return 2 / float(np.median(distances[distances > 0])) if distances.any() else 1.0


def tune(
    X: NDArray[np.float64],
    codes: NDArray[np.intp],
    merges: list[tuple[Group, Group]],
    cost: float | None,
    gamma: float | None,
) -> Tuned:
    """Walk downhill on the tree's held-out log loss, over whichever of C and γ is not given.

    The tree is tuned as a tree: its root separates unions of classes, and wants more capacity than one-vs-one does.
    """
    costs = _COSTS if cost is None else (cost,)
    gammas = (typical_gamma(X) * _GAMMA_FACTORS).tolist() if gamma is None else [gamma]
    distances = squareform(pdist(X, "sqeuclidean"))

    @cache
    def trial(place: tuple[int, int]) -> Tuned:
        penalty, width = costs[place[0]], gammas[place[1]]
        loss, slope = _platt_scaling(_held_out_margins(np.exp(-width * distances), codes, merges, penalty))
        return Tuned(loss, penalty, width, slope)

    here = (_START[0] if cost is None else 0, _START[1] if gamma is None else 0)
    while True:
        around = ((here[0] + down, here[1] + across) for down, across in _STEPS)
        inside = (place for place in around if 0 <= place[0] < len(costs) and 0 <= place[1] < len(gammas))
        better = next((place for place in inside if trial(place).loss < trial(here).loss * (1 - _LEAST_GAIN)), None)
        if better is None:
            return trial(here)
        here = better


def _held_out_margins(
    kernel: NDArray[np.float64], codes: NDArray[np.intp], merges: list[tuple[Group, Group]], cost: float
) -> NDArray[np.float64]:
    """Each row's margin at each node on its class's path, positive on the right side of the boundary."""
    margins = [np.empty(0)]
    for left, right in merges:
        rows, sides = np.flatnonzero(np.isin(codes, left + right)), np.where(np.isin(codes, right), 1, -1)
        for fold in range(_FOLDS):
            # Rows come sorted by class, so dealing them out stratifies the folds.
            held, kept = rows[rows % _FOLDS == fold], rows[rows % _FOLDS != fold]
            if len(held) and len(set(sides[kept])) == 2:
                svm = SVC(C=cost, kernel="precomputed").fit(kernel[kept].take(kept, axis=1), sides[kept])
                decision = kernel[np.ix_(held, kept[svm.support_])] @ svm.dual_coef_[0] + svm.intercept_[0]
                margins.append(decision * sides[held])
    return np.concatenate(margins)


def _platt_scaling(margins: NDArray[np.float64]) -> tuple[float, float]:
    """The least log loss that one slope gives these margins, and that slope."""
    if not len(margins):
        return 0.0, 1.0
    doubt = 1 / (len(margins) + 2)  # Without it, a sample with no errors would mean certainty.
    best = minimize_scalar(
        lambda slope: (np.logaddexp(0, -slope * margins) + doubt * slope * margins).sum(),
        bounds=(0.05, 50),
        method="bounded",
    )
    return float(best.fun), float(best.x)
