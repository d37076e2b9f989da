import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from cellwatch_models.classifiers import WeightClusterBoost
from cellwatch_models.classifiers.boost import heaviest_rows, reweigh, split_cluster

PUBLISHED = {"balanced": False, "learning_rate": 1, "splitter": "best", "max_depth": 3}


def test_a_split_by_hand():
    # Sorted, the weights are 1 2 3 | 10 11: squared deviations of 2 + 0.5, against 38.5 for the next best cut.
    light, heavy = split_cluster(np.arange(5), np.array([10.0, 1, 3, 11, 2]))
    assert (light.tolist(), heavy.tolist()) == ([1, 4, 2], [0, 3])


@given(st.lists(st.integers(1, 20), min_size=1, max_size=15))
def test_a_split_is_as_good_as_trying_every_cut(values):
    weights = np.array(values, dtype=float)
    halves = split_cluster(np.arange(len(weights)), weights)
    assert sorted(np.concatenate(halves)) == list(range(len(weights)))
    assert len(halves) == min(2, len(set(values)))
    cuts = [np.split(np.sort(weights), [cut]) for cut in range(1, len(weights))]
    least = min((sum(len(half) * half.var() for half in cut) for cut in cuts), default=0)
    assert sum(len(half) * weights[half].var() for half in halves) == pytest.approx(least, abs=1e-9)


def test_clusters_give_their_heaviest_rows_in_proportion_to_weight():
    # The clusters weigh 10 and 30, so of 4 rows they give 1 and 3.
    weights = np.array([1.0, 4, 2, 3, 9, 6, 8, 7])
    rows = heaviest_rows([np.arange(4), np.arange(4, 8)], weights, 4, np.random.RandomState(0))
    assert rows.tolist() == [1, 4, 6, 7]


def test_equal_weights_do_not_favour_the_top_of_the_table():
    assert heaviest_rows([np.arange(1000)], np.ones(1000), 20, np.random.RandomState(0)).mean() > 300


@pytest.mark.parametrize(
    ("wrong", "learning_rate", "weights", "vote"),
    [
        # ε = 1/5 and β = 1/4: the wrong row then weighs as much as the other four.
        ([1, 0, 0, 0, 0], 1, [1 / 2] + [1 / 8] * 4, np.log(4)),
        ([1, 0, 0, 0, 0], 0.5, [1 / 3] + [1 / 6] * 4, np.log(2)),
        ([1, 1, 1, 0, 0], 1, [1 / 5] * 5, 0),
        ([0, 0, 0, 0, 0], 1, [1 / 5] * 5, np.log(999)),
    ],
    ids=["one wrong", "half rate", "worse than chance", "none wrong"],
)
def test_a_boosting_step_by_hand(wrong, learning_rate, weights, vote):
    updated, found = reweigh(np.full(5, 0.2), np.array(wrong, dtype=bool), learning_rate)
    assert (*updated, found) == pytest.approx((*weights, vote))


@pytest.fixture(scope="module")
def rare():
    return make_classification(3000, 6, n_informative=4, weights=[0.96], flip_y=0, random_state=0)


@pytest.mark.parametrize(("rounds", "clusters"), [(4, 1), (5, 2), (10, 4)])
def test_clusters_split_every_five_rounds(rare, rounds, clusters):
    assert WeightClusterBoost(rounds, random_state=0, **PUBLISHED).fit(*rare).n_clusters_ == clusters


def test_splitting_stops_at_the_imbalance_and_samples_stay_balanced(rare):
    boost = WeightClusterBoost(60, random_state=0).fit(*rare)
    assert boost.imbalance_ <= boost.n_clusters_ < 2 * boost.imbalance_
    assert boost.estimators_[0].tree_.n_node_samples[0] == 2 * rare[1].sum()
    assert all(tree.tree_.value[0, 0] == pytest.approx([0.5, 0.5]) for tree in boost.estimators_)


def test_it_ranks_and_finds_a_rare_class(rare):
    X, y = rare
    boost = WeightClusterBoost(random_state=0).fit(X[:1500], y[:1500])
    assert roc_auc_score(y[1500:], boost.predict_proba(X[1500:])[:, 1]) > 0.93
    assert balanced_accuracy_score(y[1500:], boost.predict(X[1500:])) > 0.85
