"""The mixtures against scikit-learn, SciPy, a slow EM step and the paper's sample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.mixture import GaussianMixture

from cellwatch_models.mixture import GMM, GPLSA, Gaussian, TimeGaussian, TimeGMM
from tests.support.mixtures import clustered, em_step, log_joint

MODELS = [Gaussian, TimeGaussian, GMM, TimeGMM, GPLSA]


@pytest.mark.parametrize("p", [1, 5, 24])
def test_gmm_finds_scikit_learns_parameters(p):
    X, _ = clustered(3000, p, apart=12)
    ours, theirs = GMM(3, random_state=0).fit(X), GaussianMixture(3, random_state=0, reg_covar=1e-9).fit(X)
    mine, other = ours.means_[:, 0].argsort(), theirs.means_[:, 0].argsort()
    for name in ("weights_", "means_", "covariances_"):
        assert_allclose(getattr(ours, name)[mine], getattr(theirs, name)[other], atol=1e-5)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-4)
    assert_allclose(ours.predict_proba(X)[:, mine], theirs.predict_proba(X)[:, other], atol=1e-5)


@pytest.mark.parametrize("skew", [False, True])
def test_a_fit_grown_from_samples_predicts_as_well_as_scikit_learn(skew):
    X, _ = clustered(40_000, 3, n_clusters=4, apart=1.5)
    train, held_out = np.split(np.exp(X / 3) if skew else X, [30_000])
    theirs = GaussianMixture(4, random_state=0).fit(train)
    assert GMM(4, random_state=0).fit(train).score(held_out) > theirs.score(held_out) - 0.005


def test_single_gaussians_are_the_sample_moments():
    X, slots = clustered(2000, 4)

    def exact(rows):
        return stats.multivariate_normal(rows.mean(axis=0), np.cov(rows.T, bias=True)).logpdf(rows)

    assert_allclose(Gaussian().fit(X).score_samples(X), exact(X), atol=1e-5)
    scores = TimeGaussian().fit(X, slots).score_samples(X, slots)
    for slot in range(24):
        assert_allclose(scores[slots == slot], exact(X[slots == slot]), atol=1e-5)


def test_time_gmm_is_a_gmm_for_each_slot():
    X, slots = clustered(9600, 2, apart=10)
    scores = TimeGMM(3, random_state=0).fit(X, slots).score_samples(X, slots)
    for slot in range(24):
        rows = X[slots == slot]
        assert_allclose(
            scores[slots == slot], GaussianMixture(3, random_state=0).fit(rows).score_samples(rows), atol=0.01
        )


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("nu", [None, 3])
@pytest.mark.parametrize(("p", "n_components", "missing"), [(1, 2, 0.2), (4, 11, 0.4), (9, 3, 0.0), (70, 2, 0.1)])
def test_scores_are_the_marginal_densities(model, nu, p, n_components, missing):
    X, slots = clustered(400, p, missing=missing, apart=2)
    slots %= 2
    fitted = model(n_components, random_state=0, degrees_of_freedom=nu, n_slots=2, max_iter=3).fit(X, slots)
    X, slots = X[:20] * np.geomspace(1, 30, 20)[:, None], slots[:20]
    joint = np.array([log_joint(fitted, *row) for row in zip(X, slots, strict=True)])
    assert_allclose(fitted.score_samples(X, slots), special.logsumexp(joint, axis=1), rtol=1e-10, atol=1e-10)
    assert_allclose(fitted.predict_proba(X, slots), special.softmax(joint, axis=1), atol=1e-9)


@pytest.mark.parametrize(("model", "n_components"), [*((model, 2) for model in MODELS), (GPLSA, 9)])
@pytest.mark.parametrize(
    ("nu", "trim", "missing"), [(None, False, 0), (None, True, 0.3), (5, False, 0.3), (5, True, 0.1)]
)
def test_one_step_is_the_textbook_step(model, n_components, nu, trim, missing):
    X, slots = clustered(200, 3, n_clusters=n_components, missing=missing, apart=3)
    slots %= 2
    fitted = model(n_components, random_state=0, degrees_of_freedom=nu, trim=trim, n_slots=2, max_iter=1, reg_covar=0)
    fitted.fit(X, slots)
    X[0] = 60
    expected = em_step(fitted, X, slots)
    fitted.partial_fit(X, slots, forget=1 - 1e-15)
    for name, value in zip(("weights_", "means_", "covariances_"), expected, strict=True):
        assert_allclose(getattr(fitted, name).ravel(), value.ravel(), rtol=1e-6, atol=1e-7)


def papers_sample(seed):
    """Two opposed daily waves and a band that ends at 15:00. The last three rows are the anomalies."""
    hours = np.arange(7 * 288) / 12 % 24
    wave, early = np.cos(2 * np.pi * hours / 24), hours[hours < 15]
    normal = np.concatenate([wave, -wave, np.full(len(early), -2.5)])
    values = np.append(normal + np.random.default_rng(seed).random(len(normal)), [-1.25, 0.5, 1.65])
    return values[:, None], np.concatenate([hours, hours, early, [6, 12, 18]]).astype(int)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("model", "found"),
    [(Gaussian, set()), (TimeGaussian, {18}), (GMM, {6}), (TimeGMM, {6, 12, 18}), (GPLSA, {6, 12, 18})],
)
def test_the_papers_sample(model, found, seed):
    X, slots = papers_sample(seed)
    lowest = model(5, random_state=seed).fit(X, slots).score_samples(X, slots).argsort()[:3]
    assert {slots[row] for row in lowest if row >= len(X) - 3} == found
