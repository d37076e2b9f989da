"""What holds for every model, with every option."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cellwatch_models.mixture import GMM, GPLSA, Gaussian, TimeGaussian, TimeGMM, blocks, mixture_from_arrays
from tests.support.mixtures import clustered

OPTIONS = {"plain": {}, "t": {"degrees_of_freedom": 5}, "trim": {"trim": True}}
OPTIONS["t-trim"] = OPTIONS["t"] | OPTIONS["trim"]


@pytest.fixture(params=OPTIONS)
def options(request):
    return OPTIONS[request.param]


@pytest.fixture(params=[Gaussian, TimeGaussian, GMM, TimeGMM, GPLSA])
def make(request, options):
    return partial(request.param, n_components=3, random_state=0, max_iter=30, **options)


@pytest.fixture
def data():
    return clustered(1200, 3, missing=0.1)


def test_learned_parameters_are_a_density(make, data):
    model = make().fit(*data)
    assert_allclose(model.weights_.sum(axis=-1), 1)
    assert_allclose(model.covariances_, model.covariances_.mT)
    assert np.linalg.eigvalsh(model.covariances_).min() > 0
    assert_allclose(model.predict_proba(*data).sum(axis=1), 1)
    assert_array_equal(model.predict(*data), model.predict_proba(*data).argmax(axis=1))
    with pytest.raises(ValueError, match="read-only"):
        model.means_[0] = 0


def test_the_density_integrates_to_one(make):
    model = make().fit(*clustered(1200, 1))
    grid = np.linspace(-200, 200, 40_001)
    assert np.trapezoid(np.exp(model.score_samples(grid[:, None], np.full(len(grid), 7))), grid) == pytest.approx(
        1, 1e-4
    )


def test_a_score_does_not_depend_on_its_batch(make, data):
    X, slots = data
    model = make().fit(X, slots)
    alone = [model.score_samples(X[i : i + 1], slots[i : i + 1])[0] for i in range(100)]
    assert_allclose(alone, model.score_samples(X, slots)[:100], rtol=1e-13)
    assert model.score_samples(X[:0], slots[:0]).shape == (0,)


def test_types_and_layouts_agree_and_are_left_unchanged(make, data):
    X, slots = data[0].astype(np.float32), data[1]
    expected = make().fit(X.astype(np.float64), slots).score_samples(X.astype(np.float64), slots)
    for values, hours in [
        (X, slots.astype(np.uint8)),
        (np.asfortranarray(X, np.float64), slots.astype(np.float32)),
        (np.broadcast_to(X.astype(np.float64), X.shape), slots.astype(np.uint64)),
        (np.where(np.isnan(X), None, X).tolist(), slots.tolist()),
    ]:
        assert_array_equal(make().fit(values, hours).score_samples(values, hours), expected)
        assert_array_equal(np.array(values, np.float32), X)


def test_threads_change_nothing(make, monkeypatch):
    X, slots = clustered(14_000, 2, missing=0.05)
    monkeypatch.setattr(blocks, "OPERATIONS_PER_BLOCK", 200_000)
    results = []
    for n_threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", n_threads)
        model = make(max_iter=3).fit(X, slots)
        with ThreadPoolExecutor(3) as callers:
            results += callers.map(model.score_samples, [X] * 3, [slots] * 3)
    assert_array_equal(results, [results[0]] * 6)


def test_a_saved_model_scores_and_learns_the_same(make, data):
    model, file = make(n_components=np.int64(3)).fit(*data), io.BytesIO()
    np.savez(file, **model.to_arrays())
    copies = [mixture_from_arrays(np.load(io.BytesIO(file.getvalue()))), pickle.loads(pickle.dumps(model))]
    more = clustered(300, 3, seed=1)
    before, after = model.score_samples(*data), model.partial_fit(*more).score_samples(*data)
    for copy in copies:
        assert type(copy) is type(model)
        assert_array_equal(copy.score_samples(*data), before)
        assert_array_equal(copy.partial_fit(*more).score_samples(*data), after)


def test_units_and_offsets_only_shift_the_scores(make):
    X, slots = clustered(2400, 3)
    scales = np.array([1e12, 1e-9, 1])
    raw = X * scales + [5e13, 0, 1e9]
    plain = make().fit(X, slots).score_samples(X, slots)
    assert_allclose(make().fit(raw, slots).score_samples(raw, slots) + np.log(scales).sum(), plain, atol=1e-3)


@pytest.mark.parametrize("size", [1, 1e12])
def test_constant_and_duplicate_kpis(make, data, size):
    X, slots = data
    X = np.column_stack([X, X[:, 0], X[:, 0] + X[:, 1], np.full(len(X), 99.9), np.zeros(len(X))]) * size
    model = make().fit(X, slots)
    usual = model.score_samples(X, slots)
    assert np.isfinite(usual).all()
    complete = ~np.isnan(X).any(axis=1)
    for column in (3, 5):
        broken = X + (np.arange(7) == column) * 40 * size
        assert (model.score_samples(broken, slots) < usual - 20)[complete].all()


def test_an_hour_with_two_rows_and_an_hour_with_none(make):
    X, slots = clustered(2400, 3)
    slots[slots <= 1] = 2
    slots[:2] = 1
    model = make().fit(X, slots)
    for slot in (0, 1):
        hours = np.full(len(X), slot)
        assert model.score(X, hours) > model.score(X, slots) - 4
        assert model.score_samples(X + np.array([60, -60, 0]), hours).max() < model.score_samples(X, hours).min()


@pytest.mark.parametrize("n", [1, 2, 7])
@pytest.mark.parametrize("n_components", [8, None])
def test_fewer_rows_than_components(make, data, n, n_components):
    X, slots = data
    assert np.isfinite(make(n_components=n_components).fit(X[:n], slots[:n]).score_samples(X, slots)).all()


def test_empty_rows_and_columns_teach_nothing(make):
    X, slots = clustered(2400, 2, apart=10)
    padded = np.full((3000, 3), np.nan)
    padded[:2400, :2] = X
    hours = np.resize(slots, 3000)
    scores = make().fit(padded, hours).score_samples(padded, hours)
    assert_array_equal(scores[2400:], 0)
    assert scores[:2400].mean() == pytest.approx(make().fit(X, slots).score(X, slots), abs=0.02)
    assert np.isfinite(make().fit(padded[2400:], hours[2400:]).score_samples(padded, hours)).all()


def test_learning_in_pieces_is_nearly_learning_at_once(make):
    X, slots = clustered(9600, 2, missing=0.1)
    model = make()
    for piece in np.split(np.arange(len(X)), 4):
        model.partial_fit(X[piece], slots[piece])
    assert model.score(X, slots) == pytest.approx(make().fit(X, slots).score(X, slots), abs=0.05)


@pytest.mark.parametrize("bad", [np.inf, -np.inf, 1e200])
def test_an_infinite_value_is_refused_and_spoils_nothing(make, data, bad):
    X, slots = data
    spoiled = X.copy()
    spoiled[700, 2] = bad
    model = make().fit(X, slots)
    for method in (model.fit, model.partial_fit, model.score_samples, model.predict):
        with pytest.raises(ValueError, match="column 2 has an infinite"):
            method(spoiled, slots)
    expected = make().fit(X, slots).partial_fit(X, slots).score_samples(X, slots)
    assert_array_equal(model.partial_fit(X, slots).score_samples(X, slots), expected)
