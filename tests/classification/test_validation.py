import numpy as np
import polars as pl
import pytest

from cellwatch.classification.descriptions import Method
from cellwatch.classification.examples import prepare_examples
from cellwatch.classification.validation import compare_methods, cross_validate, summarise
from cellwatch.config.classifiers import Classifiers


def examples_of(**columns):
    return prepare_examples(pl.DataFrame(columns), "y", (), (), Classifiers())


def test_figures_by_hand():
    chance_of_b = np.array([0.1, 0.2, 0.7, 0.5, 0.6, 0.9])
    actual, predicted = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 1, -1, 1, 1])
    found = summarise(actual, predicted, np.c_[1 - chance_of_b, chance_of_b], np.ones(6), ["a", "b"], 5)
    assert found.confusion_matrix.predicted == ["a", "b", "unknown"]
    assert found.confusion_matrix.counts == [[2, 1, 1], [0, 2, 0]]
    assert (found.accuracy, found.balanced_accuracy, found.macro_f1, found.auc) == (0.6667, 0.75, 0.7333, 0.875)
    assert found.classes["b"].model_dump() == {"rows": 2, "precision": 0.6667, "recall": 1}


def test_random_labels_score_no_better_than_chance():
    random = np.random.default_rng(0)
    examples = examples_of(x=random.normal(size=200), y=random.integers(2, size=200))
    assert cross_validate(Method.FOREST, examples).balanced_accuracy < 0.62


def test_auto_tries_every_method_even_with_a_class_of_one_row_and_ranks_them():
    x = np.random.default_rng(0).normal(size=40)
    examples = examples_of(x=x, y=["alone", None, *np.where(x[2:] > 0.3, "high", "low").tolist()])
    results = compare_methods(Method.AUTO, examples, 600, lambda stage: None)
    scores = [result.balanced_accuracy for result in results.values()]
    assert set(results) == set(Method) - {Method.AUTO}
    assert scores == sorted(scores, reverse=True)
    assert all(result.classes["alone"].recall == 0 and result.accuracy > 0.75 for result in results.values())


def test_auto_settles_for_what_it_has_tried_when_time_runs_short():
    assert list(compare_methods(Method.AUTO, examples_of(x=range(12), y=[0, 1] * 6), 0, print)) == [Method.FOREST]


def test_a_large_table_is_sampled_without_flattering_the_rare_class():
    # Of the rows at x = 1, 100 are rare and 300 are not. The sample keeps all of the first and a third of the second.
    examples = examples_of(x=[1] * 400 + [0] * 29_600, y=["rare"] * 100 + ["usual"] * 29_900)
    rare = cross_validate(Method.BOOST, examples).classes["rare"]
    assert (rare.rows, rare.recall, rare.precision) == (100, 1, pytest.approx(0.25, abs=0.04))
