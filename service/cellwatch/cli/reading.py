"""The options of every command that reads KPI files."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from cellwatch.config.settings import Settings
    from cellwatch.records.conventions import Conventions
    from cellwatch.records.options import ReadOptions

_PANEL = "Reading files (each is worked out from the data unless given)"


# These repeat the values in config.reading, which `--help` would otherwise wait for pydantic to load.
class _DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    YEAR_FIRST = "year-first"


class _Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


def _text_option(metavar: str, help_text: str) -> object:
    return typer.Option(metavar=metavar, help=help_text, rich_help_panel=_PANEL)


Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or globs; - is standard input.")]
Encoding = Annotated[str | None, _text_option("NAME", "The text encoding, such as utf-8, cp1252 or gbk.")]
Sheet = Annotated[str | None, _text_option("NAME", "The sheet of a workbook that holds the records.")]
TimeColumn = Annotated[str | None, _text_option("NAME", "The column with the start of each period.")]
CellColumn = Annotated[str | None, _text_option("NAME", "The column that names the cell.")]
SiteColumn = Annotated[str | None, _text_option("NAME", "The column that names the site.")]
DateOrder = Annotated[_DateOrder | None, typer.Option(help="How to read 03/04/2026.", rich_help_panel=_PANEL)]
Decimal = Annotated[_Decimal | None, typer.Option(help="The decimal mark in 1,234.", rich_help_panel=_PANEL)]


def reading_section(
    encoding: str | None,
    sheet: str | None,
    time_column: str | None,
    cell_column: str | None,
    site_column: str | None,
    date_order: str | None,
    decimal: str | None,
) -> dict[str, str | None]:
    """The options above as the `reading` argument of `load_settings`."""
    return {
        "encoding": encoding,
        "sheet": sheet,
        "time_column": time_column,
        "cell_column": cell_column,
        "site_column": site_column,
        "date_order": date_order and str(date_order),
        "decimal": decimal and str(decimal),
    }


def read_options(settings: "Settings", conventions: "Conventions | None" = None) -> "ReadOptions":
    from cellwatch.records.options import ReadOptions

    return ReadOptions.from_settings(settings, conventions)
