import subprocess

import pytest

from cellwatch.records.batch import kpi_names
from cellwatch.records.merge import merge_records
from cellwatch.records.reader import read_files
from tests.support.reading import CLEAN_CSV, SAMPLES, options
from tests.support.service import COMMAND, cellwatch
from tests.support.shared import public_data


def test_convert_writes_the_clean_table_and_says_what_it_left_out(tmp_path):
    out = tmp_path / "out.csv"
    said = cellwatch("convert", SAMPLES / "units-row-and-object-name.csv", "--out", out, "--data", tmp_path).stdout
    assert out.read_text() == CLEAN_CSV
    for fact in ("4 records", "Period: 15 minutes", "2 cells on 1 site", "'NIL' (2)", "1 row marked unreliable"):
        assert fact in said


def test_convert_works_in_a_pipe(tmp_path):
    piped = (SAMPLES / "identity-columns.csv").read_bytes()
    run = subprocess.run(
        [*COMMAND, "convert", "-", "--out", "-", "--data", tmp_path], input=piped, capture_output=True, check=True
    )
    assert run.stdout.decode() == CLEAN_CSV
    assert b"utf-16" in run.stderr


def test_a_doubt_stops_convert_before_it_writes(tmp_path):
    (tmp_path / "in.csv").write_text("time,cell,x\n03/04/2026 10:00,A,1\n")
    run = cellwatch("convert", tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--data", tmp_path, check=False)
    assert (run.returncode, len(run.stderr.splitlines()), (tmp_path / "out.csv").exists()) == (1, 1, False)
    assert "--date-order" in run.stderr


@pytest.mark.parametrize(
    ("name", "records", "cells", "kpis", "days"),
    [
        ("lte-29cells", 20_184, 29, 16, 28),
        ("itu-5g/CLdata.csv", 125_575, 1217, 7, 6),
        ("barcelona", 8615, 1, 11, 11),
        ("milan", 26_784, 3, 1, 61),
        ("one-cell-gbk.csv", 1269, 1, 11, 53),
        ("3gpp-xml/oran-sc", 6, 6, 2534, 0),
    ],
)
def test_public_data(name, records, cells, kpis, days):
    batch = merge_records(read_files([public_data(name)], options()).batch)
    span = (batch["timestamp"].max() - batch["timestamp"].min()) // 86400
    assert (batch.height, batch["cell_id"].n_unique(), len(kpi_names(batch)), span) == (records, cells, kpis, days)
