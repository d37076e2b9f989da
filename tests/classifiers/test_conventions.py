import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

from cellwatch_models.classifiers import HuffmanSVM, MixtureFlowClassifier, WeightClusterBoost, WeightedRandomForest


@parametrize_with_checks(
    [
        WeightedRandomForest(5),
        WeightClusterBoost(6),
        HuffmanSVM(C=3.0),
        HuffmanSVM(C=3.0, gamma="scale", tree="skewed", routing="hard"),
        MixtureFlowClassifier(n_estimators=5),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (WeightedRandomForest(0), "n_estimators"),
        (WeightedRandomForest(vote_weight="best"), "vote_weight"),
        (WeightedRandomForest(balance=-1), "balance"),
        (WeightClusterBoost(learning_rate=0), "learning_rate"),
        (WeightClusterBoost(split_every=0), "split_every"),
        (HuffmanSVM(tree="oak"), "tree"),
        (HuffmanSVM(routing=None), "routing"),
        (HuffmanSVM(gamma="auto"), "gamma"),
        (HuffmanSVM(gamma=0), "gamma"),
        (HuffmanSVM(C=-1), "C"),
        (MixtureFlowClassifier("kmeans"), "model"),
        (MixtureFlowClassifier(n_features=0), "n_features"),
        (MixtureFlowClassifier(n_components=0), "n_components"),
    ],
)
def test_a_bad_parameter_is_named(estimator, name):
    with pytest.raises(ValueError, match=name):
        estimator.fit(*make_blobs(30, centers=2, random_state=0))


@pytest.mark.parametrize("kind", [WeightedRandomForest, WeightClusterBoost, MixtureFlowClassifier])
def test_a_missing_value_can_tell_the_class(kind):
    y = np.arange(120) % 4 == 0
    X = np.random.default_rng(0).normal(size=(120, 2))
    X[y, 0] = np.nan
    assert kind(n_estimators=20, random_state=0).fit(X[:80], y[:80]).score(X[80:], y[80:]) >= 0.9


@pytest.mark.parametrize("kind", [WeightedRandomForest, WeightClusterBoost, HuffmanSVM, MixtureFlowClassifier])
@pytest.mark.parametrize("X", [[[0.0], [1.0]], [[1.0], [1.0]]], ids=["distinct", "equal"])
def test_one_row_a_class_is_enough(kind, X):
    probabilities = kind(random_state=0).fit(X, ["a", "b"]).predict_proba(X)
    assert probabilities.sum(axis=1) == pytest.approx(1)
