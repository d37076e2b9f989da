"""The SVM tree on digits, flows and simulated classes, and its memory at 100,000 rows."""

import copy
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.classifiers.datasets import iscx_flows
from benchmarks.classifiers.reporting import cpu_timed, print_table
from cellwatch_models.classifiers import HuffmanSVM

SAME_SETTINGS = "`SVC` (one-vs-one), same C and γ"


class _ThroughLibsvm:
    """Hard routing by `SVC.predict`, to tell the tree's gain in speed from that of matrix products."""

    def __init__(self, tree: HuffmanSVM) -> None:
        self._tree = tree

    def predict(self, X: Any) -> Any:
        rows, possible = X - self._tree.centre_, np.ones((len(X), len(self._tree.classes_)), dtype=bool)
        for (left, right), svm in zip(self._tree.merges_[::-1], self._tree.estimators_[::-1], strict=True):
            here = np.flatnonzero(possible[:, left[0]])
            to_right = svm.predict(rows[here])
            possible[np.ix_(here[to_right], left)] = possible[np.ix_(here[~to_right], right)] = False
        return self._tree.classes_[possible.argmax(axis=1)]


def run(data: Path) -> None:
    flows, applications = iscx_flows(data)
    flows = StandardScaler().fit_transform(np.arcsinh(flows))
    _compare("digits", *load_digits(return_X_y=True), n_folds=5)
    _compare("ISCX flows, logarithms standardised", flows, applications, n_folds=2)
    _compare("12 simulated classes that overlap", *_simulated(6000, 12, 1.5), n_folds=2)
    # A process of its own, so that the peak is this fit's alone and includes what libsvm allocates.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        seconds, megabytes, accuracy = pool.submit(_fit_large).result()
    print(
        f"\n100,000 simulated rows, 10 classes: {seconds:.0f} s to train, accuracy {accuracy:.3f}, "
        f"{megabytes:.0f} MB at the peak for the whole process. Their kernel matrix would take 80,000 MB."
    )


def _compare(title: str, X: Any, y: Any, n_folds: int) -> None:
    results: dict[str, list[tuple[float, float, float]]] = {}
    for train, test in StratifiedKFold(n_folds, shuffle=True, random_state=1).split(X, y):
        ours, tuning_and_fit = cpu_timed(HuffmanSVM().fit, X[train], y[train])
        same = {"C": ours.C_, "gamma": ours.gamma_}
        fitted = {
            "**Default:** Huffman tree, soft routing": (ours, tuning_and_fit),
            "Huffman tree, hard routing (published)": (copy.copy(ours).set_params(routing="hard"), tuning_and_fit),
            "The same, with libsvm's own prediction": (_ThroughLibsvm(ours), tuning_and_fit),
        }
        for name, model in {
            "Skewed tree, hard routing": HuffmanSVM(tree="skewed", routing="hard"),
            "`SVC()`": SVC(),
            SAME_SETTINGS: SVC(**same),
            "One-vs-rest, same C and γ": OneVsRestClassifier(SVC(**same)),
        }.items():
            fitted[name] = cpu_timed(model.fit, X[train], y[train])
        for name, (model, fit_seconds) in fitted.items():
            predicted, seconds = cpu_timed(model.predict, X[test])
            results.setdefault(name, []).append(((predicted == y[test]).mean(), fit_seconds, seconds))
    means = {name: np.mean(folds, axis=0) for name, folds in results.items()}
    _, base_fit, base_predict = means[SAME_SETTINGS]
    print_table(
        f"SVM: {title}, {len(y):,} rows, {n_folds} folds",
        ["Model", "Accuracy", "Training time", "Prediction speed"],
        (
            [name, accuracy, f"{fit / base_fit:.1f}×", f"{base_predict / predict:.1f}×"]
            for name, (accuracy, fit, predict) in means.items()
        ),
    )


def _simulated(rows: int, classes: int, separation: float) -> Any:
    return make_classification(rows, 20, n_informative=12, n_classes=classes, class_sep=separation, random_state=7)


def _fit_large() -> tuple[float, float, float]:
    X, y = _simulated(110_000, 10, 2.5)
    model, seconds = cpu_timed(HuffmanSVM().fit, X[:100_000], y[:100_000])
    accuracy = model.score(X[100_000:], y[100_000:])
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000, accuracy
