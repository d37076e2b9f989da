import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from cellwatch.cli.main import app
from cellwatch.errors import InputError
from cellwatch.records.batch import kpi_names
from cellwatch.records.options import ReadOptions
from cellwatch.records.reader import read_files
from cellwatch.simulation.network import Network

ZONED = "--start", "2025-03-28", "--timezone", "Europe/Madrid"


def simulate(*arguments):
    return CliRunner().invoke(app, ["simulate", "--cells", "9", *map(str, arguments)])


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".json", ".ndjson"])
def test_every_format_reads_back_as_the_network(tmp_path, suffix, monkeypatch):
    monkeypatch.setitem(Network.pieces.__kwdefaults__, "rows", 200)
    out = tmp_path / f"records{suffix}"
    assert "648 simulated records" in simulate("--days", 3, "--period", 60, "--seed", 4, "--out", out, *ZONED).output
    start = 1_743_116_400
    expected = Network(9, period=3600, seed=4, timezone="Europe/Madrid").between(start, start + 3 * 86400)
    assert_frame_equal(read_files([str(out)], ReadOptions()).batch, expected, check_column_order=False)
    assert list(tmp_path.iterdir()) == [out]


def test_the_labels_cover_every_record_that_the_faults_changed(tmp_path):
    healthy, faulty, labels = (tmp_path / f"{name}.csv" for name in ("healthy", "faulty", "labels"))
    simulate("--days", 10, "--out", healthy, *ZONED)
    simulate("--days", 10, "--out", faulty, "--faults", labels, *ZONED)
    before, after, faults = (pl.read_csv(path, try_parse_dates=True) for path in (healthy, faulty, labels))
    assert faults.columns == ["cell_id", "start", "end", "kind"]
    changed = after.filter(pl.any_horizontal(before[name].ne_missing(after[name]) for name in kpi_names(after)))
    covered = changed.join(faults, "cell_id").filter(pl.col("timestamp").is_between("start", "end", "left"))
    assert len(covered) == len(changed) > 100


@pytest.mark.parametrize("options", [["--out", "a.txt"], ["--start", "soon"], ["--faults", "a.csv"], ["--days", "0"]])
def test_bad_options_write_nothing(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    assert isinstance(simulate("--out", "a.csv", *options).exception, InputError)
    assert list(tmp_path.iterdir()) == []
