import numpy as np
import pytest

from cellwatch.config.settings import Settings
from cellwatch.operations.model_views import expected_day, judge_sample
from cellwatch.records.conventions import Conventions
from cellwatch.reports.charts.model import model_views
from cellwatch.reports.zone import Zone
from cellwatch.simulation.network import Network
from cellwatch.training.fit import fit_model
from tests.support.network import START

BATCH = Network(6, period=3600).between(START - 14 * 86_400, START)


def group_of(**training):
    [group] = fit_model(BATCH, Settings(training=training), Conventions()).groups.values()
    return group


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("model", ["gplsa", "time-gmm", "gmm", "time-gaussian", "gaussian"])
def test_every_form_of_model_has_its_four_views_with_records_and_without(model, pooled):
    group = group_of(model=model, pooled=pooled, components=2)
    for sample in (None, judge_sample(group, BATCH)):
        by_cluster, by_hour, _, shares = (view.figure.data[0] for view in model_views(group, 0, sample, Zone(None)))
        assert 1 <= len(by_cluster["x"]) <= len(shares["z"]) == group.detector.summary.components
        assert by_hour["x"] == list(range(24))
        assert by_hour["median"][12] > by_hour["median"][3]
        assert np.sum(shares["z"], axis=0) == pytest.approx(100, abs=0.2)


def test_the_expected_day_has_each_cells_own_level():
    group = group_of()
    expected = expected_day(group).values[:, 0].reshape(-1, 24).mean(axis=1)
    assert expected == pytest.approx(group.usual[:, 0], rel=0.4)
