"""Bad input gets a message that names what is wrong."""

import numpy as np
import pytest

from cellwatch_models.mixture import GPLSA, NotFittedError, mixture_from_arrays
from tests.support.mixtures import clustered

X, SLOTS = clustered(100, 2)


@pytest.mark.parametrize(
    ("values", "slots", "message"),
    [
        (X[:, 0], SLOTS, r"reshape\(-1, 1\)"),
        (X[None], SLOTS, r"shape \(rows, KPIs\)"),
        (X[:, :0], SLOTS, r"shape \(rows, KPIs\)"),
        (X.astype(str), SLOTS, "real numbers"),
        (X + 1j, SLOTS, "real numbers"),
        ([[1, 2], [3]], [0, 1], "table of numbers"),
        (X, None, "needs a slot for each row"),
        (X, SLOTS[1:], "each of X's 100 rows"),
        (X, SLOTS + 0.5, "whole numbers"),
        (X, SLOTS * np.nan, "whole numbers"),
        (X, SLOTS - 1, "must lie from 0"),
        (X, SLOTS + 1_700_000_000, "must lie from 0"),
    ],
)
def test_bad_rows(values, slots, message):
    model = GPLSA(2).fit(X, SLOTS)
    for method in (model.fit, model.partial_fit, model.score_samples, model.predict_proba):
        with pytest.raises(ValueError, match=message):
            method(values, slots)


def test_nothing_to_fit_on():
    with pytest.raises(ValueError, match="at least one row"):
        GPLSA(2).fit(X[:0], SLOTS[:0])


def test_rows_unlike_those_fitted_on():
    model = GPLSA(2).fit(X, SLOTS)
    with pytest.raises(ValueError, match="the 2 KPIs that the model was fitted on, but has 1"):
        model.score_samples(X[:, :1], SLOTS)
    with pytest.raises(ValueError, match="from 0 to 23"):
        model.score_samples(X[:1], [24])


def test_slots_may_be_finer_than_hours():
    assert len(GPLSA(2).fit(X, np.arange(100) % 96).weights_) == 96
    assert len(GPLSA(2, n_slots=168).fit(X, SLOTS).weights_) == 168


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("n_components", 2.5),
        ("degrees_of_freedom", 0),
        ("trim", 0.05),
        ("n_slots", 0),
        ("reg_covar", -1),
        ("max_iter", 0),
        ("tol", np.nan),
        ("random_state", "a"),
    ],
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        GPLSA(**{name: value}).fit(X, SLOTS)


def test_forgetting_everything_is_refused():
    with pytest.raises(ValueError, match="forget must be"):
        GPLSA(2).partial_fit(X, SLOTS, forget=1)


def test_use_before_fit():
    model = GPLSA()
    assert not hasattr(model, "means_")
    for use in (model.to_arrays, lambda: model.score_samples(X, SLOTS), lambda: model.predict(X, SLOTS)):
        with pytest.raises(NotFittedError, match="Call fit first"):
            use()


def test_newer_and_damaged_arrays_are_refused():
    arrays = GPLSA(2).fit(X, SLOTS).to_arrays()
    newer = np.frombuffer(arrays["header"].tobytes().replace(b'"format": 1', b'"format": 2'), np.uint8)
    with pytest.raises(ValueError, match="has format 2"):
        mixture_from_arrays(arrays | {"header": newer})
    with pytest.raises(ValueError, match="damaged"):
        mixture_from_arrays(arrays | {"means": arrays["means"][:, :1]})
