"""The options of every command that reads KPI files."""

from collections.abc import Callable
from enum import StrEnum
from functools import update_wrapper
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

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
Decimal = Annotated[_Decimal | None, typer.Option(help="The decimal mark in 1,234.", rich_help_panel=_PANEL)]
Section = dict[str, str | None]
"""The options below, as the `reading` argument of `load_settings`."""

_OPTIONS = {
    "encoding": Encoding,
    "sheet": Sheet,
    "time_column": Annotated[str | None, _text_option("NAME", "The column with the start of each period.")],
    "cell_column": Annotated[str | None, _text_option("NAME", "The column that names the cell.")],
    "site_column": Annotated[str | None, _text_option("NAME", "The column that names the site.")],
    "date_order": Annotated[_DateOrder | None, typer.Option(help="How to read 03/04/2026.", rich_help_panel=_PANEL)],
    "decimal": Decimal,
}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options. It gets them together, as its first argument."""

    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        command({name: value and str(value) for name, value in given.items()}, **arguments)

    _, *own = signature(command).parameters.values()
    added = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in _OPTIONS.items()]
    update_wrapper(run, command, assigned=("__name__", "__doc__"))
    vars(run)["__signature__"] = Signature([*own, *added])
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return run


def read_options(settings: "Settings", conventions: "Conventions | None" = None) -> "ReadOptions":
    from cellwatch.records.options import ReadOptions

    return ReadOptions.from_settings(settings, conventions)
