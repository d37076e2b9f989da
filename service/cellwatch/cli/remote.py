"""What the commands that call a running service share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from cellwatch.cli.options import load_settings

if TYPE_CHECKING:
    from cellwatch.client.service import ServiceClient

AsJson = Annotated[bool, typer.Option("--json", help="Print the service's reply as JSON.")]


def connect(url: str | None, data: Path | None, config: Path | None) -> "ServiceClient":
    from cellwatch.client.service import ServiceClient

    return ServiceClient(load_settings(config, url=url, data=data))


def segment(text: str) -> str:
    """Text as one part of a URL's path."""
    return quote(text, safe="")


def print_json(reply: Any) -> None:
    import json

    typer.echo(json.dumps(reply, indent=2))


def print_rows(rows: list[list[object]], empty: str) -> None:
    """Aligned columns under the first row. The last is left ragged, so that nothing is cut off."""
    from cellwatch.cli.model_text import printable

    if len(rows) == 1:
        return typer.echo(empty)
    table = [[printable("" if value is None else str(value)) for value in row] for row in rows]
    widths = [max(len(row[column]) for row in table) for column in range(len(table[0]))]
    return typer.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))


def minute(time: str | None) -> str:
    """An ISO time without its seconds."""
    return f"{time[:10]} {time[11:16]}{time[19:].lstrip('.0123456789')}" if time else ""
