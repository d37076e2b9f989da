"""`cellwatch analyze`."""

from pathlib import Path
from typing import Annotated

import typer

from cellwatch.cli import reading
from cellwatch.cli.options import Config, Data, Timezone, load_settings

_SHOWN = 5


@reading.with_options
def analyze(
    section: reading.Section,
    files: reading.Files,
    report: Annotated[Path, typer.Option("--out", "--report", metavar="FILE", help="Write the report here.")] = Path(
        "cellwatch-report.html"
    ),
    incidents: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the incidents here, as JSON lines.")
    ] = None,
    timezone: Timezone = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Find the faults in an export, and write one HTML report. It needs no model or server, and stores nothing."""
    from cellwatch.cli.model_text import counted, printable
    from cellwatch.records.reader import read_files
    from cellwatch.reports.analysis import TooFewRecordsError, analyse
    from cellwatch.reports.document import check_target
    from cellwatch.reports.findings import ranked, write_findings
    from cellwatch.reports.unjudged import write_unjudged
    from cellwatch.reports.zone import Zone

    def note(line: str) -> None:
        typer.echo(printable(line), err=True)

    settings = load_settings(config, data=data, timezone=timezone, reading=section)
    check_target(report, files)
    check_target(incidents, files)
    parsed = read_files(files, reading.read_options(settings))
    for line in parsed.notes:
        note(line)
    batch = parsed.batch
    typer.echo(f"Read {counted(len(batch), 'record')} of {counted(batch['cell_id'].n_unique(), 'cell')}.")

    try:
        analysis = analyse(batch, settings, parsed.conventions, note)
    except TooFewRecordsError as error:
        found = []
        write_unjudged(report, files, batch, Zone.of(settings.timezone, batch), str(error), parsed.notes)
        typer.echo(f"Nothing was judged. {error}")
    else:
        found = analysis.result.incidents
        notes = [*analysis.notes, *parsed.notes]
        write_findings(report, files, analysis.model, batch, analysis.result, settings, notes, analysis.caution)
        if analysis.caution:
            typer.echo(analysis.caution)
        critical = sum(incident.severity == "critical" for incident in found)
        typer.echo(f"Incidents: {len(found):,}, of which {critical:,} critical.")
        for incident in ranked(found)[:_SHOWN]:
            typer.echo(printable(f"  {incident.severity:8} {incident.summary}"))
    if incidents:
        incidents.write_text("".join(f"{incident.model_dump_json()}\n" for incident in found), "utf-8")
    typer.echo(f"Wrote {report}. Open it in a browser.")
