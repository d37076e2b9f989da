import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from cellwatch_models.classifiers import HuffmanSVM
from cellwatch_models.classifiers.dissimilarity import Dissimilarity, merge_order


def dissimilarity(X, codes, gamma):
    return Dissimilarity(np.array(X, dtype=float), np.array(codes), np.bincount(codes), gamma)


def test_dissimilarity_by_hand():
    # Class 0 is {0, 1} and class 1 is {2}. With γ = ln 2 the kernel is 1/2 at distance 1 and 1/16 at distance 2, so
    # d² = 3/4 + 1 − 2 · 9/32 = 19/16. Only the row at 0 is farther from the other centre than its class's mean.
    assert dissimilarity([[0], [1], [2]], [0, 0, 1], np.log(2))((0,), (1,)) == pytest.approx(np.sqrt(19 / 16) / 3)


@given(st.integers(0, 999))
def test_merged_groups_agree_with_the_full_kernel_matrix(seed):
    random = np.random.default_rng(seed)
    codes = np.repeat([0, 1, 2], random.integers(3, 9, 3))
    X = random.normal(size=(len(codes), 2))
    kernel, one, other = rbf_kernel(X, gamma=0.3), codes != 1, codes == 1

    def mean(a, b):
        return kernel[np.ix_(a, b)].mean()

    def far(a, b):
        distances = np.sqrt(1 - 2 * kernel[np.ix_(a, b)].mean(axis=1) + mean(b, b))
        return (distances > distances.mean()).sum()

    gap = np.sqrt(mean(one, one) + mean(other, other) - 2 * mean(one, other))
    expected = (far(one, other) + far(other, one)) / len(X) * gap
    assert dissimilarity(X, codes, 0.3)((0, 2), (1,)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("skewed", "expected"),
    [
        (False, [((0,), (1,)), ((2,), (3,)), ((2, 3), (0, 1))]),
        (True, [((0,), (1,)), ((0, 1), (2,)), ((0, 1, 2), (3,))]),
    ],
)
def test_two_close_pairs_by_hand(skewed, expected):
    X = [[centre + offset] for centre in (0, 1, 10, 12) for offset in (-0.1, 0.1)]
    assert merge_order(dissimilarity(X, [0, 0, 1, 1, 2, 2, 3, 3], 0.01), 4, skewed=skewed) == expected


@pytest.fixture(scope="module")
def overlapping():
    X, y = make_blobs(1500, 3, centers=6, cluster_std=5, random_state=0)
    return X[:300], y[:300], X[300:]


@pytest.mark.parametrize("tree", ["huffman", "skewed"])
def test_hard_routing_follows_libsvm_from_the_root(overlapping, tree):
    X, y, unseen = overlapping
    model = HuffmanSVM(C=3, gamma="scale", tree=tree, routing="hard").fit(X, y)
    possible = np.ones((len(unseen), 6), dtype=bool)
    for (left, right), svm in zip(model.merges_, model.estimators_, strict=True):
        to_right = svm.predict(unseen - model.centre_)[:, None]
        possible[:, left] &= ~to_right
        possible[:, right] &= to_right
    assert len(model.estimators_) == 5
    assert model.predict(unseen).tolist() == possible.argmax(axis=1).tolist()


def test_soft_routing_finds_the_likeliest_leaf(overlapping):
    X, y, unseen = overlapping
    model = HuffmanSVM().fit(X, y)
    soft = model.predict(unseen)
    assert soft.tolist() == model.predict_proba(unseen).argmax(axis=1).tolist()
    assert (soft != model.set_params(routing="hard").predict(unseen)).any()


def test_units_and_offsets_do_not_matter(overlapping):
    X, y, unseen = overlapping
    moved = HuffmanSVM().fit(X * 1000 + 1e12, y).predict(unseen * 1000 + 1e12)
    assert (moved == HuffmanSVM().fit(X, y).predict(unseen)).mean() > 0.99


def test_digits_are_within_a_point_of_svc_and_confidence_matches_accuracy():
    X, y = load_digits(return_X_y=True)
    model = HuffmanSVM().fit(X[::2], y[::2])
    accuracy = model.score(X[1::2], y[1::2])
    assert accuracy >= SVC().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) - 0.01
    assert model.predict_proba(X[1::2]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


def test_no_kernel_matrix_of_all_rows_is_built():
    X, y = make_blobs(100_000, 4, centers=4, random_state=0)
    tracemalloc.start()
    try:
        assert HuffmanSVM(C=1, gamma="scale").fit(X, y).score(X, y) > 0.99
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
