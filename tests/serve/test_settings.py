import pytest

from cellwatch.cli.options import load_settings
from cellwatch.errors import InputError
from tests.support.service import cellwatch


def test_options_win_over_variables_which_win_over_the_file(tmp_path, monkeypatch):
    file = tmp_path / "cellwatch.toml"
    file.write_text('\ufeffport = 1\nhost = "::1"\ntimezone = "UTC"\n[incidents]\nlateness = 4\nsilent_periods = 5\n')
    monkeypatch.setenv("CELLWATCH_PORT", "2")
    monkeypatch.setenv("CELLWATCH_TIMEZONE", "Asia/Kolkata")
    monkeypatch.setenv("CELLWATCH_INCIDENTS__LATENESS", "8")
    monkeypatch.setenv("CELLWATCH_ROLE", "api, worker")
    settings = load_settings(file, port=3, timezone=None)
    assert (settings.base_url, settings.timezone, settings.role) == (
        "http://[::1]:3",
        "Asia/Kolkata",
        ["api", "worker"],
    )
    assert (settings.incidents.lateness, settings.incidents.silent_periods) == (8, 5)


@pytest.mark.parametrize(("text", "message"), [('tokn = "hunter2"', "tokn"), ("port = ", "Cannot read the settings")])
def test_a_bad_file_is_named_and_no_value_is_echoed(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        load_settings(tmp_path / "bad.toml")
    assert "hunter2" not in str(raised.value)


def test_text_that_the_terminal_cannot_show_does_not_fail_a_command(tmp_path):
    (tmp_path / "in.csv").write_text("timestamp,cell_id,users\n2026-03-13 00:00,小区,1\n", "utf-8")
    options = ["--encoding", "utf-8", "--out", tmp_path / "out.csv", "--data", tmp_path]
    assert "??" in cellwatch("convert", tmp_path / "in.csv", *options, env={"PYTHONIOENCODING": "latin-1"}).stdout
    assert "小区" in (tmp_path / "out.csv").read_text("utf-8")
