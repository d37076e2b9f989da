import io
import json

import polars as pl
import pytest
from typer.testing import CliRunner

from cellwatch.cli.main import app
from cellwatch.errors import CellwatchError
from tests.support.classifiers import incidents_table


@pytest.fixture
def run(tmp_path):
    def run(*arguments):
        command = ["classifiers", *map(str, arguments), "--data", str(tmp_path / "data")]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_train_show_predict_and_delete_without_a_server(run, tmp_path):
    # Nobody has labelled the third cause, and a spreadsheet would run the name of the first.
    table = incidents_table(150, causes=("=1+1", "power", "new")).with_columns(pl.col("cause").replace("new", None))
    table.write_parquet(tmp_path / "past.parquet")
    table.head(3).drop("cause", "impact").write_csv(tmp_path / "new.csv")
    assert "no classifiers" in run("list")

    options = ["--label", "cause", "--method", "mixture", "--exclude", "impact", "--exclude", "severity"]
    report = run("train", "causes", tmp_path / "past.parquet", *options)
    assert "150 rows, 100 of them labelled" in report
    assert "Features: 'cqi', 'availability', 'throughput'\n" in report
    assert run("show", "causes") == report
    assert json.loads(run("show", "causes", "--json"))["classifier"]["cross_validation"]["accuracy"] > 0.9
    assert run("list").splitlines()[1].split()[:4] == ["causes", "succeeded", "mixture", "cause"]

    found = pl.read_csv(io.StringIO(run("predict", "causes", tmp_path / "new.csv")))
    assert found.columns == ["id", "label", "p:=1+1", "p:power"]
    assert found["label"].to_list() == ["'=1+1", "power", "unknown"]

    run("delete", "causes")
    assert "no classifiers" in run("list")


def test_a_failed_job_fails_the_command(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CELLWATCH_CLASSIFIERS__SECONDS", "0.01")
    incidents_table().write_csv(tmp_path / "past.csv")
    with pytest.raises(CellwatchError, match="passed the limit"):
        run("train", "causes", tmp_path / "past.csv", "--label", "cause")
    assert run("show", "causes").startswith("Last job: failed. Training passed the limit")
