"""Reading made-up files and bodies, and the four records that most of them hold."""

import io
from pathlib import Path

import xlsxwriter

from cellwatch.config.reading import Limits, Reading
from cellwatch.records.export import iso_timestamps
from cellwatch.records.merge import merge_records
from cellwatch.records.options import ReadOptions
from cellwatch.records.reader import read_body, read_files

SAMPLES = Path(__file__).parents[1] / "records" / "samples"
CLEAN_CSV = (SAMPLES / "clean.csv").read_text()
KPIS = ["users", "rrc_success_rate", "dl_volume_mb"]
CLEAN = [
    ("2026-03-13T00:00:00", "0071", "NORTH01", 12.5, 99.8, 1830.25),
    ("2026-03-13T00:00:00", "0072", "NORTH01", 3.25, None, 410.5),
    ("2026-03-13T00:15:00", "0071", "NORTH01", 11.0, 100.0, 1702.0),
    ("2026-03-13T00:15:00", "0072", "NORTH01", 0.0, None, 0.0),
]


def options(*, timezone=None, conventions=None, latest=None, repeated_hour=None, limits=None, **reading):
    return ReadOptions(Reading(**reading), Limits(**limits or {}), timezone, conventions, latest, repeated_hour)


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def files(folder, *contents, **settings):
    """Read the contents, as files that are named in this order."""
    paths = [folder / f"file{index}.dat" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(as_bytes(content))
    return read_files(paths, options(**settings))


def body(content, content_type=None, content_encoding=None, **settings):
    return read_body(as_bytes(content), content_type, content_encoding, options(**settings))


def rows(parsed):
    """(ISO time, cell, site, KPIs...) of each record."""
    return iso_timestamps(merge_records(parsed.batch).sort("timestamp", "cell_id")).drop("group").rows()


def faults(parsed):
    return [(error.row, error.cause.value) for error in parsed.errors]


def workbook(sheets, formats=None, hidden=()):
    """`sheets` maps names to rows, and `formats` maps column numbers to number formats."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        styles = {column: book.add_format({"num_format": code}) for column, code in (formats or {}).items()}
        for name, lines in sheets.items():
            sheet = book.add_worksheet(name)
            for row, values in enumerate(lines):
                for column, value in enumerate(values):
                    sheet.write(row, column, value, styles.get(column) if value is not None else None)
            if name in hidden:
                sheet.hide()
    return buffer.getvalue()
