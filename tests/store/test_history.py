import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from cellwatch.errors import UnavailableError
from cellwatch.records.batch import IDENTITY
from cellwatch.store import history_compaction, history_files
from cellwatch.store.files import NewerFormatError
from cellwatch.store.history import History
from cellwatch.store.history_files import DamagedHistoryError
from tests.support.history_writer import count_up

HOUR, DAY = 3600, 86400
START = 20_000 * DAY


def records(times, cells, **kpis):
    rows = [{"timestamp": time, "cell_id": cell} for time in times for cell in cells]
    return pl.DataFrame(rows, IDENTITY).with_columns(
        **{name: pl.lit(value, pl.Float64) for name, value in kpis.items()}
    )


def hours(count, start=START):
    return range(start, start + count * HOUR, HOUR)


def cells(count):
    return [f"cell-{number}" for number in range(count)]


def values_of(batch):
    return {
        (row["timestamp"], row["cell_id"], kpi): value
        for row in batch.iter_rows(named=True)
        for kpi, value in row.items()
        if kpi not in IDENTITY and value is not None
    }


def parquet_files(folder):
    return sorted(folder.rglob("*.parquet"))


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


@pytest.fixture
def tiny_parts(monkeypatch):
    monkeypatch.setattr(history_compaction, "PART_VALUES", 40)
    monkeypatch.setattr(history_compaction, "_SMALL_VALUES", 20)
    monkeypatch.setattr(history_compaction, "_RUNS_PER_MERGE", 3)


def test_an_empty_history_reads_as_empty_and_creates_nothing(history, tmp_path):
    history.write_values(records([], []))
    history.compact()
    history.expire(START)
    assert history.read().schema == IDENTITY
    assert history.read_scores(columns=["score", "low:x"]).columns == ["timestamp", "cell_id", "score"]
    assert (history.span(), history.count(), list(tmp_path.iterdir())) == (None, 0, [])


class CrashError(Exception):
    pass


batches = st.builds(
    lambda times, ids, kpis: records(times, ids, **kpis),
    st.lists(st.sampled_from([START - HOUR, START, START + HOUR]), min_size=1, max_size=3),
    st.lists(st.sampled_from(["a", "b", "ü", "*"]), min_size=1, max_size=4),
    st.dictionaries(st.sampled_from(["x", "y", "z"]), st.none() | st.integers(0, 99), min_size=1),
)


@pytest.mark.usefixtures("tiny_parts")
@given(st.lists(st.tuples(st.lists(batches, min_size=1, max_size=4), st.integers(0, 12)), min_size=1, max_size=3))
def test_the_last_value_wins_wherever_a_compaction_crashes(tmp_path, rounds):
    history, expected = History(Path(tempfile.mkdtemp(dir=tmp_path))), {}
    for written, steps_before_crash in rounds:
        for batch in written:
            history.write_values(batch)
            expected |= values_of(batch)
        steps = iter(range(steps_before_crash))

        # Each file that a compaction publishes or deletes makes one call of this.
        def crashing_unlink(path, missing_ok, steps=steps, unlink=Path.unlink):
            if next(steps, None) is None:
                raise CrashError
            unlink(path, missing_ok)

        with pytest.MonkeyPatch.context() as patch, suppress(CrashError):
            patch.setattr(Path, "unlink", crashing_unlink)
            history.compact()
        assert values_of(history.read()) == expected
    history.compact()
    everything = history.read()
    assert values_of(everything) == expected
    assert not everything.select("timestamp", "cell_id").is_duplicated().any()


@pytest.mark.usefixtures("tiny_parts")
@pytest.mark.parametrize("compacted", [False, True])
def test_reads_select_by_time_cell_shard_and_kpi(history, compacted):
    batch = records(hours(4, START - 2 * HOUR), cells(12), x=1, y=2).sort("timestamp", "cell_id")
    for period in batch.partition_by("timestamp"):
        history.write_values(period)
    if compacted:
        history.compact()

    assert_frame_equal(history.read(), batch)
    assert history.count() == batch.height
    assert history.read(START - HOUR, START + HOUR)["timestamp"].unique().sort().to_list() == [START - HOUR, START]
    assert_frame_equal(history.read(cells=["cell-3", "absent"]), batch.filter(cell_id="cell-3"))
    assert history.read(cells=[]).is_empty()
    assert_frame_equal(history.read(kpis=["y", "absent"]), batch.drop("x"))
    shards = [history.read(shard=(index, 3)) for index in range(3)]
    assert sum(shard["cell_id"].n_unique() for shard in shards) == 12
    assert all(shard.height for shard in shards)
    assert_frame_equal(pl.concat(shards).sort("timestamp", "cell_id"), batch)


def test_a_score_is_replaced_whole(history):
    key = {"timestamp": [START], "cell_id": ["a"]}
    history.write_scores(pl.DataFrame({**key, "score": [9.0], "top_kpi": ["x"], "low:x": [1.0]}))
    history.write_scores(pl.DataFrame({**key, "score": [0.5], "top_kpi": [None]}))
    for _ in range(2):
        assert history.read_scores(columns=["score", "top_kpi", "low:x"]).rows() == [(START, "a", 0.5, None, None)]
        history.compact()
    assert history.read().is_empty()


def test_a_write_comes_last_even_if_the_clock_steps_back(history, monkeypatch):
    history.write_values(records([START], ["a"], x=1))
    monkeypatch.setattr(time, "time_ns", lambda: 5)
    history.write_values(records([START], ["a"], x=2))
    assert history.read()["x"].to_list() == [2]


def test_a_correction_under_way_during_a_compaction_still_wins(history, monkeypatch):
    history.write_values(records([START], ["a"], x=1))
    write_part = history_files.write_part

    def overtaken(*arguments):
        monkeypatch.undo()
        history.write_values(records([START], ["b"], x=0))
        history.compact()
        write_part(*arguments)

    monkeypatch.setattr(history_files, "write_part", overtaken)
    history.write_values(records([START], ["a"], x=2))
    assert history.read()["x"].to_list() == [2, 0]


def test_a_read_overtaken_by_a_compaction_starts_again(history, monkeypatch):
    for value in range(3):
        history.write_values(records([START], ["a"], x=value))
    read_parts = history_files.read_parts

    def overtaken(*arguments):
        monkeypatch.undo()
        history.compact()
        return read_parts(*arguments)

    monkeypatch.setattr(history_files, "read_parts", overtaken)
    assert history.read()["x"].to_list() == [2]


def test_compaction_leaves_a_large_file_alone_and_keeps_files_small(history, tmp_path, monkeypatch):
    monkeypatch.setattr(history_compaction, "PART_VALUES", 2000)
    monkeypatch.setattr(history_compaction, "_SMALL_VALUES", 20)
    for hour in hours(20):
        history.write_values(records([hour], cells(50), x=1))
    history.compact()
    merged = parquet_files(tmp_path)
    assert len(merged) == 4
    assert max(pl.read_parquet(path).height for path in merged) < 400
    for value in (2, 3):
        history.write_values(records([START], ["cell-0"], x=value))
    history.compact()
    assert parquet_files(tmp_path)[:-1] == merged
    assert history.read(end=START + 1, cells=["cell-0"])["x"].to_list() == [3]


def test_a_compaction_stops_when_told(history, tmp_path):
    for value in range(2):
        history.write_values(records([START], ["a"], x=value))
    history.compact(keep_going=lambda: False)
    assert len(parquet_files(tmp_path)) == 2


def test_processes_write_compact_and_read_at_once(history, tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        writers = [pool.submit(count_up, tmp_path, cell, 40) for cell in "ab"]
        seen = {}
        while not all(writer.done() for writer in writers):
            now = values_of(history.read())
            assert all(now[key] >= value for key, value in seen.items())
            seen = now
            time.sleep(0.005)
        assert [writer.result() for writer in writers] == [None, None]
    assert history.read()["x"].to_list() == [39, 39]


def test_only_whole_days_expire(history, tmp_path):
    history.write_values(records(hours(72), ["a"], x=1))
    history.write_scores(records(hours(72), ["a"], score=1))
    history.expire(START + DAY + 5 * HOUR)
    assert history.read()["timestamp"].min() == history.read_scores()["timestamp"].min() == START + DAY
    assert len(list((tmp_path / "history" / "values").iterdir())) == 2


@pytest.mark.parametrize("network", [1, 30])
@pytest.mark.parametrize("stray", [-(10**12), 0, START - 3 * HOUR, START + 55 * HOUR, START + 900 * DAY, 10**13])
def test_a_stray_record_is_kept_but_is_no_part_of_the_span(history, network, stray):
    history.write_values(records(hours(49), cells(network), x=1))
    history.write_values(records([stray, stray], ["cell-0"], x=7))
    assert history.span() == (START, START + 48 * HOUR)
    assert history.read(stray, stray + 1)["x"].to_list() == [7]


def test_the_span_ignores_one_cells_wrong_clock_and_crosses_an_outage(history):
    history.write_values(records([START], cells(30), x=1))
    assert history.span() == (START, START)
    history.write_values(records(hours(24), cells(30), x=1))
    history.write_values(records(hours(2, START + 20 * DAY), cells(30), x=1))
    history.write_values(records(hours(48, START + 400 * DAY), ["cell-0"], x=1))
    assert history.span() == (START, START + 20 * DAY + HOUR)


def test_a_damaged_file_is_named_and_spoils_only_its_day(history, tmp_path, caplog):
    for value in range(2):
        history.write_values(records([START, START + DAY], ["a"], x=value))
    damaged = parquet_files(tmp_path)[-1]
    damaged.write_bytes(damaged.read_bytes()[:100])
    with pytest.raises(DamagedHistoryError, match=damaged.name):
        history.read()
    history.compact()
    assert damaged.name in caplog.text
    assert len(parquet_files(tmp_path)) == 3
    assert history.read(end=START + DAY)["x"].to_list() == [1]


def test_a_disk_that_refuses_a_write_makes_history_unavailable(history, tmp_path):
    (tmp_path / "history").mkdir()
    (tmp_path / "history" / "values").touch()
    with pytest.raises(UnavailableError, match="Cannot write history"):
        history.write_values(records([START], ["a"], x=1))


def test_newer_history_is_refused(history, tmp_path):
    history.write_values(records([START], ["a"], x=1))
    (tmp_path / "history" / "format.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(NewerFormatError):
        History(tmp_path)
