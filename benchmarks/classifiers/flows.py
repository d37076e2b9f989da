"""The flow classifier on ISCX flows with a tenth labelled, over ten runs. Accuracy is on the unlabelled rows."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.classifiers.datasets import iscx_flows
from benchmarks.classifiers.reporting import cpu_timed, gap, print_table
from cellwatch_models.classifiers import MixtureFlowClassifier
from cellwatch_models.classifiers.information import information_gain

RUNS = 10
MODELS = ("gmm", "lgmm", "tmm", "ltmm")
TREES = 30
PUBLISHED = {"n_components": 15, "n_features": 10, "forest": "per-cluster", "n_estimators": TREES}
ALONE = "Forest on the labelled rows alone"


def run(data: Path) -> None:
    X, names = iscx_flows(data)
    y = np.unique(names, return_inverse=True)[1]
    # The defaults were tuned on the even rows.
    for size in (360, 6000):
        runs = [_one_run(X[1::2], y[1::2], size, seed) for seed in range(RUNS)]
        # For each model: accuracy, share unknown, iterations and seconds of EM, by run.
        scores = {name: np.array([run[name] for run in runs]).T for name in runs[0]}
        gmm, tmm = scores["GMM, published form"], scores["TMM, published form"]
        print_table(
            f"Flows: {size:,} flows a run",
            ["Model", "Accuracy", "Points over GMM", "Unknown", "Iterations", "EM time"],
            (
                [name, accuracy.mean(), gap(accuracy, gmm[0]), f"{unknown.mean():.1%}"]
                + ([f"{steps.mean():.1f}", f"{seconds.sum() / tmm[3].sum():.2f}×"] if steps.any() else ["", ""])
                for name, (accuracy, unknown, steps, seconds) in scores.items()
            ),
        )


def _one_run(all_X: Any, all_y: Any, size: int, seed: int) -> dict[str, tuple[float, float, int, float]]:
    rows = np.random.default_rng(seed).permutation(len(all_y))[:size]
    X, y, labelled = all_X[rows], all_y[rows], np.arange(size) < size // 10

    def judge(predicted: Any, iterations: int = 0, seconds: float = 0) -> tuple[float, float, int, float]:
        return (predicted == y)[~labelled].mean(), (predicted == -1)[~labelled].mean(), iterations, seconds

    results = {"k-means, published form": judge(_by_k_means(X, y, labelled, seed))}
    variants = {f"{model.upper()}, published form": {"model": model, **PUBLISHED} for model in MODELS}
    for name, options in (
        variants | {"GMM, shared forest": {"model": "gmm"}, "**Default:** TMM, shared forest": {}}
    ).items():
        flows = MixtureFlowClassifier(random_state=seed, **options).fit(X, np.where(labelled, y, -1))
        _, seconds = cpu_timed(flows.mixture_.fit, X[:, flows.features_])
        results[name] = judge(flows.predict(X), flows.n_iter_, seconds)
    return results | {ALONE: judge(RandomForestClassifier(random_state=seed).fit(X[labelled], y[labelled]).predict(X))}


def _by_k_means(X: Any, y: Any, labelled: Any, seed: int) -> Any:
    """The published form with k-means in place of the mixture."""
    features = np.argsort(-information_gain(X[labelled], y[labelled]), kind="stable")[:10]
    clusters = KMeans(15, n_init=3, random_state=seed).fit_predict(StandardScaler().fit_transform(X[:, features]))
    predicted = np.full(len(y), -1)
    for cluster in np.unique(clusters[labelled]):
        here = clusters == cluster
        forest = RandomForestClassifier(TREES, random_state=seed).fit(X[here & labelled], y[here & labelled])
        predicted[here] = forest.predict(X[here])
    return predicted
