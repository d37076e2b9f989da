"""Weight-cluster boosting on KEEL sets with R of 9 or more."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from imblearn.ensemble import BalancedRandomForestClassifier, EasyEnsembleClassifier, RUSBoostClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from benchmarks.classifiers.datasets import KeelSet, keel_sets
from benchmarks.classifiers.reporting import cpu_timed, gap, print_table
from cellwatch_models.classifiers import WeightClusterBoost

OURS = "**Default**"
MODELS = {
    OURS: WeightClusterBoost(),
    "Published form, depth 3": WeightClusterBoost(balanced=False, learning_rate=1, splitter="best", max_depth=3),
    "RUSBoost": RUSBoostClassifier(),
    "RUSBoost with the default's trees and rate": RUSBoostClassifier(
        DecisionTreeClassifier(splitter="random", max_depth=8), n_estimators=100, learning_rate=0.1
    ),
    "EasyEnsemble": EasyEnsembleClassifier(),
    "Balanced forest": BalancedRandomForestClassifier(),
    "Plain forest": RandomForestClassifier(),
}


def run(data: Path) -> None:
    sets = list(keel_sets(data, 9, math.inf))
    unseen = np.array([not keel.tuned_on for keel in sets])
    # For each model: AUC, balanced accuracy and seconds, by set.
    scores = {name: np.array([_cross_validate(model, keel) for keel in sets]).T for name, model in MODELS.items()}
    our_auc, _, our_seconds = scores[OURS]
    print_table(
        f"Boost: {len(sets)} sets",
        [
            "Model",
            "AUC",
            "Default's lead",
            f"On {unseen.sum()} sets not tuned on",
            "Balanced accuracy",
            "Training time",
        ],
        (
            [
                name,
                auc.mean(),
                gap(our_auc, auc),
                gap(our_auc[unseen], auc[unseen]),
                balanced.mean(),
                f"{seconds.sum() / our_seconds.sum():.1f}×",
            ]
            for name, (auc, balanced, seconds) in scores.items()
        ),
    )


def _cross_validate(model: Any, keel: KeelSet) -> list[float]:
    results = []
    for seed, (train, test) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(keel.X, keel.y)):
        fitted, seconds = _fit(model, keel, train, seed)
        chance = fitted.predict_proba(keel.X[test])[:, 1]
        results.append(
            (roc_auc_score(keel.y[test], chance), balanced_accuracy_score(keel.y[test], chance > 0.5), seconds)
        )
    return list(np.mean(results, axis=0))


def _fit(model: Any, keel: KeelSet, train: Any, seed: int) -> tuple[Any, float]:
    try:
        return cpu_timed(clone(model).set_params(random_state=seed).fit, keel.X[train], keel.y[train])
    except ValueError as error:
        # RUSBoost gives up when its first tree is no better than chance. It gets another seed, not a bad score.
        if "worse than random" not in str(error):
            raise
        return _fit(model, keel, train, seed + 5)
