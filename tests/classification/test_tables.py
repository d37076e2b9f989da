from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwatch.classification.examples import prepare_examples, read_labelled
from cellwatch.classification.features import check_columns, describe_feature, encode, why_not_a_feature
from cellwatch.config.classifiers import Classifiers
from cellwatch.errors import InputError, LimitError
from cellwatch.records.reader import read_table
from tests.support.classifiers import incidents_table

NUMBERS = [1.5, 2.5, 2.5, 4.0]


def prepare(table, label="cause", exclude=(), only=(), **limits):
    return prepare_examples(table, label, exclude, only, Classifiers(**limits))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        *((name, NUMBERS, "an id") for name in ("id", "cell_id", "Flow ID", "incidentId", "Unnamed: 0", "")),
        *((name, NUMBERS, "a time") for name in ("timestamp", "started_at", "Date", "event_timestamp")),
        *((name, NUMBERS, None) for name in ("setup_time", "idle", "valid", "grid", "rat", "duration", "掉话率", "%")),
        ("opened", ["2026-01-02 10:00", "2026-01-02 10:00", "2026-01-03 11:00"], "a time"),
        ("opened", ["2/1/2026", "2/1/2026", "13/1/2026"], "a time"),
        ("opened", [date(2026, 1, 1), date(2026, 1, 2)], "a time"),
        ("start_time", [1_767_225_600, 1_767_226_500], "a time"),
        ("bytes", [1_767_225_600, 1_767_226_500], None),
        ("length", [timedelta(hours=1), timedelta(hours=2)], None),
        ("ticket", ["T-1", "T-2", "T-3"], "text that seldom repeats"),
        ("vendor", ["a", "b", "a"], None),
        ("vendor", ["a", "a", "a"], "always the same"),
        ("alarm", ["on", "on", *[""] * 30], None),
        ("note", [None, "", "n/a"], "empty"),
        ("ratio", [float("nan"), float("inf")], "empty"),
        ("cells", [["a"], ["b"]], "neither numbers nor text"),
    ],
)
def test_which_columns_are_features(name, values, reason):
    assert why_not_a_feature(pl.Series(name, values)) == reason


def test_encoding_by_hand():
    trained = pl.DataFrame({"band": ["n78", "N78 ", "03"], "load": ["1", "N/A", "2.5"], "on": [True, False, True]})
    features = [describe_feature(column) for column in trained]
    later = pl.DataFrame({"on": ["FALSE", None], "load": [float("inf"), 4.0], "band": [3, 20], "extra": [1, 2]})
    np.testing.assert_equal(encode(trained, features), [[1, 0, 1, 1, 0], [1, 0, np.nan, 0, 1], [0, 1, 2.5, 1, 0]])
    np.testing.assert_equal(encode(later, features), [[0, 1, np.nan, 0, 1], [0, 0, 4, 0, 0]])


@pytest.mark.parametrize("pattern", ["^{}$", "*{}", "{}"])
def test_column_names_are_only_names(pattern):
    table = incidents_table().rename({"cqi": "value", "impact": "count"})
    renamed = pl.DataFrame({pattern.format(column.name): column for column in table})
    examples = prepare(renamed, pattern.format("cause"))
    check_columns(renamed, examples.summary.features)
    np.testing.assert_equal(examples.X, prepare(incidents_table()).X)


def test_only_values_that_span_orders_of_magnitude_are_compressed():
    noise = np.random.default_rng(0).normal(size=500)
    assert describe_feature(pl.Series(noise)).log_from is None
    assert describe_feature(pl.Series(np.exp(4 * noise))).log_from > 0


cells = st.none() | st.floats() | st.integers(-(2**63), 2**63 - 1) | st.booleans() | st.text(max_size=4)


@given(st.lists(cells, min_size=1, max_size=12), st.lists(cells, min_size=1, max_size=4))
def test_any_column_encodes_to_numbers_that_trees_can_hold(trained, later):
    trained, later = (pl.DataFrame({"x": values}, strict=False) for values in (trained, later))
    if why_not_a_feature(trained["x"]) is None:
        feature = describe_feature(trained["x"])
        for table in (trained, later):
            X = encode(table, [feature])
            assert X.shape == (table.height, feature.width)
            assert not np.isinf(X.astype(np.float32)).any()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["b", " a", "a ", "", None, " ", "b"], ["a", "b"]), ([2.0, 1.0, 1.0, None, np.nan, None, 2.0], ["1", "2"])],
)
def test_empty_labels_are_unlabelled(labels, classes):
    examples = prepare(pl.DataFrame({"x": range(21), "cause": labels * 3}))
    assert examples.summary.classes == dict.fromkeys(classes, 6)
    assert examples.codes.tolist() == [1, 0, 0, -1, -1, -1, 1] * 3


def test_ids_times_and_the_verdict_are_left_out_unless_asked_for():
    table = incidents_table().with_columns(verdict=pl.col("cause").str.len_chars())
    summary = prepare(table, exclude=["impact"]).summary
    assert [feature.name for feature in summary.features] == ["severity", "cqi", "availability", "throughput"]
    assert (list(summary.left_out), summary.id_column) == (["id", "started_at", "impact", "verdict"], "id")
    assert [feature.name for feature in prepare(table, only=["verdict"]).summary.features] == ["verdict"]


def test_stray_text_and_rare_classes_are_noted():
    table = pl.DataFrame({"x": [*map(str, range(11)), "#DIV/0!"], "cause": ["a"] * 8 + ["b"] * 4})
    stray, rare = prepare(table).summary.notes
    assert "#div/0!" in stray.lower()
    assert "'b'" in rare


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (incidents_table(causes=["power"]), {}, "two classes or more in 'cause', got only 'power'"),
        (incidents_table(6), {}, "at least 10 rows with a label in 'cause', got 6"),
        (incidents_table().head(0), {}, "got 0"),
        (incidents_table().with_columns(cause=None), {}, "got 0"),
        (incidents_table(), {"label": "id"}, "two rows each"),
        (incidents_table(60), {"label": "cqi"}, "at most 50 classes"),
        (incidents_table(), {"label": "Cause"}, "no column 'Cause'; it has 'id'"),
        (incidents_table(), {"exclude": ["cqii"]}, "no column 'cqii'"),
        (incidents_table().select("id", "cause"), {}, "none is left .'id: an id'"),
        (incidents_table().with_columns(cause=pl.concat_list("cause")), {}, "one class a row"),
        (incidents_table().with_columns(pl.col("cause") + "x" * 500), {}, "at most 500 characters"),
    ],
)
def test_a_table_that_cannot_be_learned_from_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        prepare(table, **options)


@pytest.mark.parametrize(("limit", "size"), [("rows", 45), ("features", 6), ("values", 270)])
def test_limits(limit, size):
    assert prepare(incidents_table(), **{limit: size}).X.shape == (45, 6)
    with pytest.raises(LimitError, match=f"classifiers.{limit}"):
        prepare(incidents_table(), **{limit: size - 1})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (incidents_table().drop("cqi"), "'cqi' did not come"),
        (incidents_table().with_columns(cqi=pl.lit("bad")), "numbers in 'cqi', got 'bad'"),
        (incidents_table().with_columns(cqi=[1, 2]), "one value a row in 'cqi'"),
    ],
)
def test_wrong_columns_at_prediction(table, message):
    with pytest.raises(InputError, match=message):
        check_columns(table, prepare(incidents_table()).summary.features)


@pytest.mark.parametrize("suffix", ["csv", "json", "ndjson", "parquet", "arrow", "xlsx"])
def test_every_format_gives_the_same_examples(tmp_path, suffix):
    # "None" and "NA" are classes here, not gaps.
    table = incidents_table(causes=("None", "NA", "")).with_columns(pl.col("cause").replace("", None))
    path = tmp_path / f"table.{suffix}"
    getattr(table, {"arrow": "write_ipc", "xlsx": "write_excel"}.get(suffix, f"write_{suffix}"))(path)
    found, expected = prepare(read_table(path)), prepare(table)
    assert (found.summary, found.codes.tolist()) == (expected.summary, expected.codes.tolist())
    np.testing.assert_allclose(found.X, expected.X)


def test_labels_that_look_like_one_number_stay_apart_and_a_row_index_is_no_feature():
    body = ",x,cause\n" + "".join(f"{row},{row % 5},{label}\n" for row, label in enumerate(["3.1", "3.10", "NaN"] * 5))
    summary = prepare(read_labelled(partial(read_table, body.encode(), content_type="text/csv"), "cause")).summary
    assert (summary.classes, [feature.name for feature in summary.features]) == ({"3.1": 5, "3.10": 5}, ["x"])
