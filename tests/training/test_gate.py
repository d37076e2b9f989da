import polars as pl
import pytest

from cellwatch.training import gate
from cellwatch.training.gate import DAY, Showing, Trial, trial_cells, try_candidate
from tests.support.training import FEW_KPIS, fit, history, quick_settings

TIME = pl.col("timestamp")


@pytest.fixture(scope="module")
def network():
    """What to train on, the last two days, when the last begins, and an active model that is four days older."""
    batch = history(60, 15)
    since = batch["timestamp"].max() + 3600 - DAY
    active = fit(batch.filter(since - 4 * DAY > TIME))
    return batch.filter(since > TIME), batch.filter(since - DAY <= TIME), since, active


@pytest.fixture(autouse=True)
def fewer_faults(monkeypatch):
    monkeypatch.setattr(gate, "_WANTED_FAULTS", 200)


def trial(network, candidate):
    _, records, since, active = network
    return try_candidate(candidate, active, records, since, quick_settings())


@pytest.mark.parametrize(
    ("candidate", "active", "budget", "passed"),
    [
        ((16, 0.8), (1, 0.8), 8, True),
        ((17, 0.9), (1, 0.8), 8, False),
        ((40, 0.8), (20, 0.8), 8, True),
        ((41, 0.8), (20, 0.8), 8, False),
        ((0, 0.75), (1, 0.8), 8, True),
        ((0, 0.74), (1, 0.8), 8, False),
    ],
)
def test_the_rule(candidate, active, budget, passed):
    assert Trial(Showing(*candidate), Showing(*active), budget, 100).passed == passed


def test_a_sound_candidate_passes(network):
    result = trial(network, fit(network[0]))
    assert result.passed, str(result)
    assert result.budget == pytest.approx(3)
    assert result.faults > 100
    assert result.candidate.recall > 0.3


def test_a_candidate_that_learned_another_network_fails(network):
    result = trial(network, fit(network[0].with_columns(pl.col("cqi_mean") + 8, pl.col("users") * 30)))
    assert not result.passed, str(result)


def test_a_blind_candidate_fails_however_quiet(network):
    result = trial(network, fit(network[0], training={"kpis": ["cqi_mean"]}))
    assert result.candidate.incidents <= 2 * result.budget
    assert not result.passed, str(result)


def test_a_candidate_that_lost_half_the_cells_fails(network):
    assert not trial(network, fit(network[0].filter(pl.col("cell_id").rank("dense") <= 30))).passed


def test_a_model_is_as_good_as_itself(network):
    result = trial(network, network[3])
    assert result.candidate == result.active


def test_kpis_that_show_no_fault_are_judged_on_incidents(network):
    learn, records, since, _ = network
    nameless = [batch.drop(FEW_KPIS[:4]).rename({"cqi_mean": "value"}) for batch in (learn, records)]
    model = fit(nameless[0])
    assert try_candidate(model, model, nameless[1], since, quick_settings()).passed


def test_a_large_network_is_tried_on_whole_sites(network, monkeypatch):
    monkeypatch.setattr(gate, "_TRIAL_RECORDS", 20 * 24)
    active = network[3]
    chosen = active.groups["main"].cells.with_columns(chosen=pl.col("cell_id").is_in(trial_cells(active, active)))
    assert 10 < chosen["chosen"].sum() <= 20
    assert chosen.n_unique(["site_id", "chosen"]) == chosen["site_id"].n_unique()
