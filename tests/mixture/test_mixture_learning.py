"""Properties of EM, and what each option is for."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special, stats
from threadpoolctl import threadpool_info, threadpool_limits

from cellwatch_models.mixture import GMM, GPLSA, Gaussian, TimeGaussian, TimeGMM
from tests.support.mixtures import clustered

models = st.sampled_from([Gaussian, TimeGaussian, GMM, TimeGMM, GPLSA])
tails = st.sampled_from([None, 3, 5])


@given(models, tails, st.integers(1, 4), st.sampled_from([0, 0.3]), st.integers(0, 99))
def test_likelihood_never_falls(model, nu, p, missing, seed):
    X, slots = clustered(900, p, seed=seed, missing=missing, apart=2)
    slots //= 8
    fitted = model(3, random_state=seed, degrees_of_freedom=nu, max_iter=1, n_slots=3).fit(X, slots)
    steps = [fitted.partial_fit(X, slots, forget=1 - 1e-12).score(X, slots) for _ in range(10)]
    assert np.diff(steps).min() > -1e-6


@given(models, tails, st.booleans(), st.data())
def test_any_finite_table_gives_finite_scores(model, nu, trim, data):
    values = st.floats(-1e50, 1e50) | st.sampled_from([np.nan, 0.0, 1.0, 1e12])
    n, p = data.draw(st.integers(1, 40)), data.draw(st.integers(1, 5))
    X, other = (data.draw(arrays(np.float64, (n, p), elements=values)) for _ in range(2))
    slots = data.draw(arrays(np.int64, n, elements=st.integers(0, 2)))
    fitted = model(3, random_state=0, degrees_of_freedom=nu, trim=trim, n_slots=3, max_iter=20).fit(X, slots)
    assert np.isfinite(fitted.score_samples(other, slots)).all()
    assert np.isfinite(fitted.partial_fit(other, slots).score_samples(X, slots)).all()


@pytest.mark.parametrize("model", [GMM, TimeGMM, GPLSA])
@pytest.mark.parametrize("n_clusters", [1, 2, 4])
def test_the_number_of_components_is_found(model, n_clusters):
    X, slots = clustered(7200, 2, n_clusters)
    assert model(random_state=0).fit(X, slots).n_components_ == n_clusters


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_clusters_of_unequal_size_reach_the_true_likelihood(seed):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(8, 12)) * 1.5
    weights = [0.4, 0.25, 0.15, 0.06, 0.05, 0.04, 0.03, 0.02]
    X = centres[random.choice(8, 170_000, p=weights)] + random.normal(size=(170_000, 12))
    train, held_out = np.split(X, [150_000])
    truth = special.logsumexp(
        [stats.multivariate_normal(centre).logpdf(held_out) for centre in centres], 0, np.c_[weights]
    )
    assert GMM(8, random_state=seed).fit(train).score(held_out) > truth.mean() - 0.006


def test_an_empty_hour_takes_the_pooled_weights():
    X, slots = clustered(3000, 2)
    model = GPLSA(3, random_state=0).fit(X[slots > 0], slots[slots > 0])
    assert_allclose(model.weights_[0], np.bincount(model.predict(X, slots)[slots > 0]) / (slots > 0).sum(), atol=0.002)


def test_gaps_that_depend_on_another_kpi_bias_nothing():
    covariance = [[1, 0.8], [0.8, 1]]
    X = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 30_000)
    X[X[:, 0] > -0.4, 1] = np.nan
    model = Gaussian(random_state=0).fit(X)
    assert np.nanmean(X[:, 1]) < -0.8
    assert_allclose(model.means_[0], 0, atol=0.05)
    assert_allclose(model.covariances_[0], covariance, atol=0.06)


@pytest.mark.parametrize("n_clusters", [1, 3])
@pytest.mark.parametrize(
    "options", [{"trim": True}, {"degrees_of_freedom": 3}, {"trim": True, "degrees_of_freedom": 5}]
)
def test_robust_models_ignore_outliers(options, n_clusters):
    X, _ = clustered(3000, 2, n_clusters)
    X[:90] = np.random.default_rng(1).uniform(-300, 900, (90, 2))
    means = GMM(n_clusters, random_state=0, **options).fit(X).means_
    assert_allclose(np.sort(means[:, 0]), np.arange(n_clusters) * 6, atol=0.2)


@pytest.mark.parametrize("nu", [None, 5])
def test_trimming_does_not_shrink_clean_data(nu):
    random = np.random.default_rng(0)
    X = random.standard_t(nu, (200_000, 1)) if nu else random.normal(size=(200_000, 1))
    assert Gaussian(degrees_of_freedom=nu, trim=True).fit(X).covariances_.item() == pytest.approx(1, abs=0.01)


def test_distant_tight_clusters_keep_their_width():
    X, _ = clustered(3000, 1, apart=1e7)
    widths = [X[np.round(X / 1e7) == k].var() for k in range(3)]
    model = GMM(3, random_state=0).fit(X)
    assert_allclose(model.covariances_.ravel()[model.means_.ravel().argsort()], widths, rtol=1e-4)


def test_partial_fit_of_one_gaussian_is_exact():
    X, _ = clustered(1000, 3)
    X[600:] += 50
    model = Gaussian().partial_fit(X[:600]).partial_fit(X[600:601]).partial_fit(X[:0]).partial_fit(X[601:])
    assert_allclose(model.means_[0], X.mean(axis=0))
    assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), rtol=1e-6)


def test_forgetting_weighs_recent_rows_more():
    X, _ = clustered(1000, 2)
    assert_allclose(Gaussian().fit(X).partial_fit(X + 5, forget=0.75).means_[0], X.mean(axis=0) + 4)


def test_time_gmm_learns_an_hour_that_comes_later():
    X, slots = clustered(7200, 2)
    late = slots == 5
    model = TimeGMM(3, random_state=0).fit(X[~late], slots[~late]).partial_fit(X[late], slots[late])
    assert_allclose(np.sort(model.means_[5, :, 0]), [0, 6, 12], atol=0.5)


def test_memory_does_not_grow_with_rows_times_components():
    X, slots = clustered(1_000_000, 1)
    GPLSA(2).fit(X[:50], slots[:50])
    tracemalloc.start()
    GPLSA(32, random_state=0, max_iter=2).fit(X, slots).score_samples(X, slots)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(X) * 32 * 8 / 4


def test_overlapping_fits_leave_blas_as_they_found_it():
    X, _ = clustered(2000, 3)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as callers:
        before = threadpool_info()
        list(callers.map(lambda seed: GMM(3, random_state=seed).fit(X), range(12)))
        assert threadpool_info() == before


def test_importing_leaves_scikit_learn_alone():
    code = "import sys, cellwatch_models.mixture; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
