"""The estimator behind each method. Classes are codes from 0, and −1 is an unlabelled row or an unknown class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cellwatch.classification.descriptions import Method
from cellwatch_models.classifiers import HuffmanSVM, MixtureFlowClassifier, WeightClusterBoost, WeightedRandomForest


def fit_method(method: Method, X: NDArray[np.float64], codes: NDArray[np.int64]) -> Any:
    if method == Method.MIXTURE:
        return MixtureFlowClassifier(random_state=0).fit(X, codes)
    X, codes = X[codes >= 0], codes[codes >= 0]
    if method == Method.SVM:
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        return make_pipeline(imputer, StandardScaler(), HuffmanSVM(random_state=0)).fit(X, codes)
    # These two are binary, so each class gets its own ensemble. Fewer trees and larger leaves bound the total size.
    trees = int(np.clip(600 // len(np.unique(codes)), 30, 100))
    if method == Method.BOOST:
        return OneVsRestClassifier(WeightClusterBoost(trees, random_state=0)).fit(X, codes)
    forest = WeightedRandomForest(trees, min_samples_leaf=1 + len(X) // 20_000, random_state=0)
    return OneVsRestClassifier(forest).fit(X, codes)


def classify(estimator: Any, X: NDArray[np.float64], n_classes: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each row's code, and its probabilities (n, n_classes): 0 for a class that the estimator never saw."""
    votes = np.zeros((len(X), n_classes))
    votes[:, estimator.classes_] = estimator.predict_proba(X) + 1e-12  # Every class's ensemble may have said no.
    codes = estimator.predict(X) if isinstance(estimator, MixtureFlowClassifier) else votes.argmax(axis=1)
    return codes, votes / votes.sum(axis=1, keepdims=True)
