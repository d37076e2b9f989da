"""The `cellwatch` command."""

import io
import sys

import typer

from cellwatch.cli import (
    analyze,
    backup,
    cells,
    classifiers,
    convert,
    demo,
    evaluate,
    incidents,
    maintenance,
    models,
    notify,
    score,
    send,
    serve,
    simulate,
    train,
)
from cellwatch.errors import CellwatchError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def cellwatch() -> None:
    """Learn what is normal for each cell of a mobile network, and page on-call when it changes."""


app.command()(demo.demo)
app.command()(analyze.analyze)
app.command()(train.train)
app.command()(serve.serve)
app.command()(send.send)
app.command()(score.score)
app.command()(convert.convert)
app.command()(evaluate.evaluate)
app.add_typer(incidents.app, name="incidents")
app.add_typer(cells.app, name="cells")
app.add_typer(maintenance.app, name="maintenance")
app.add_typer(models.app, name="models")
app.command()(simulate.simulate)
app.add_typer(notify.app, name="notify")
app.add_typer(classifiers.app, name="classifiers")
app.command()(backup.backup)
app.command()(backup.restore)


def main() -> None:
    # Ids and summaries can hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="cellwatch")
    except (CellwatchError, OSError) as error:
        sys.exit(f"cellwatch: {error}")
