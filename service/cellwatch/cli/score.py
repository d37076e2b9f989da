"""`cellwatch score`."""

from pathlib import Path
from typing import Annotated

import typer

from cellwatch.cli import reading
from cellwatch.cli.options import Config, Data, Report, Timezone, load_settings
from cellwatch.errors import InputError

_SHOWN = 5


@reading.with_options
def score(
    section: reading.Section,
    files: reading.Files,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Write a row per record here, as CSV.")],
    incidents: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the incidents here, as JSON lines.")
    ] = None,
    report: Report = None,
    timezone: Timezone = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Score files from the active model's initial state. Nothing stored changes, and nobody is paged."""
    from cellwatch.cli.model_text import printable
    from cellwatch.incidents.incident import by_impact
    from cellwatch.pipeline.replay import SCORE_COLUMNS, replay
    from cellwatch.records.export import iso_timestamps, write_csv
    from cellwatch.records.reader import read_files
    from cellwatch.reports.document import check_target
    from cellwatch.reports.findings import write_findings
    from cellwatch.store.registry import Registry

    settings = load_settings(config, data=data, timezone=timezone, reading=section)
    check_target(report, files)
    registry = Registry(settings.data)
    if (version := registry.active_version()) is None:
        raise InputError(f"There is no model in {settings.data}. Run `cellwatch train FILE...` first.")
    model = registry.load(version)
    parsed = read_files(files, reading.read_options(settings, model.conventions))
    for line in parsed.notes:
        typer.echo(printable(line), err=True)
    modelled = [name for group in model.groups.values() for name in group.inputs]
    if not set(modelled) & set(parsed.batch.columns):
        raise InputError(
            f"The files have none of the model's KPIs, such as {', '.join(modelled[:3])}. Train on them first."
        )

    result = replay(model, parsed.batch, settings)
    write_csv(iso_timestamps(result.scores[SCORE_COLUMNS]), out)
    if incidents:
        incidents.write_text("".join(f"{incident.model_dump_json()}\n" for incident in result.incidents), "utf-8")
    if report:
        notes = [f"The records were scored in order of time by model {version}, from its initial state.", *parsed.notes]
        write_findings(report, files, model, parsed.batch, result, settings, notes)

    levels = ", ".join(f"{n:,} {level}" for level, n in result.scores["level"].value_counts(sort=True).iter_rows())
    rejected = f" {parsed.rejected:,} rows were left out." if parsed.rejected else ""
    typer.echo(f"Scored {len(result.scores):,} records with model {version}: {levels}.{rejected}")
    critical = sum(incident.severity == "critical" for incident in result.incidents)
    typer.echo(f"Incidents: {len(result.incidents):,}, of which {critical:,} critical.")
    for incident in sorted(result.incidents, key=by_impact, reverse=True)[:_SHOWN]:
        typer.echo(printable(f"  {incident.severity:8} {incident.summary}"))
    typer.echo(f"Wrote {' and '.join(str(path) for path in (out, incidents, report) if path)}.")
