"""How much each feature tells about the class."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import mutual_info_score


def information_gain(X: NDArray[np.float64], codes: NDArray[np.intp]) -> NDArray[np.float64]:
    """Bits (p,) by which knowing a feature's bin lowers the entropy of the class.

    Bins hold equal numbers of rows, and missing values have their own. Few rows get few bins, or noise would
    look informative.
    """
    cuts = np.linspace(0, 1, int(np.clip(np.sqrt(len(X) / 2), 2, 10)) + 1)[1:-1]
    gains = np.zeros(X.shape[1])
    for feature, values in enumerate(X.T):
        missing = np.isnan(values)
        if not missing.all():
            edges = np.quantile(values[~missing], cuts)
            # A value on an edge gets a bin to itself, so that a feature which is mostly one value still splits.
            bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
            gains[feature] = mutual_info_score(codes, np.where(missing, -1, bins)) / np.log(2)
    return gains
