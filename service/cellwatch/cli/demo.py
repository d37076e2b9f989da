"""`cellwatch demo`."""

import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from cellwatch.cli.options import Config, load_settings

if TYPE_CHECKING:
    from cellwatch.incidents.incident import Incident


def demo(
    port: Annotated[int | None, typer.Option(show_default="8000, or any free one")] = None,
    stay: Annotated[
        bool | None, typer.Option(help="Keep serving after the last fault.", show_default="on a terminal")
    ] = None,
    webhook: Annotated[list[str] | None, typer.Option(metavar="URL", help="Also POST the incidents here.")] = None,
    alertmanager: Annotated[list[str] | None, typer.Option(metavar="URL", help="Also send the alerts here.")] = None,
    url: Annotated[str | None, typer.Option(help="Feed this running service, which has the same --data.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", show_default="a temporary folder")] = None,
    config: Config = None,
) -> None:
    """Simulate a network, train on it, serve, stream faults over HTTP, and show the alerts."""
    import socket
    import sys

    if port is None and url is None:
        with socket.socket() as probe:
            port = 0 if probe.connect_ex(("127.0.0.1", 8000)) == 0 else 8000
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if data is None and url is None:
            data = Path(stack.enter_context(TemporaryDirectory(prefix="cellwatch-demo-")))
        settings = load_settings(config, data=data, url=url, port=port, webhook=webhook, alertmanager=alertmanager)
        # Simulated faults must never reach the store or the receivers of a real deployment.
        unwanted = {"webhook": webhook, "alertmanager": alertmanager, "url": url}
        defaults = [*(name for name, given in unwanted.items() if not given), "receivers", "redis", "role", "kpis"]
        blank = type(settings).model_construct()
        settings = settings.model_copy(
            update={name: getattr(blank, name) for name in [*defaults, "inventory", "timezone"]}
        )

        from cellwatch.demo import run_demo
        from cellwatch.serve import logs

        logs.configure("error")
        run_demo(
            settings, typer.echo, _show, remote=url is not None, stay=sys.stdout.isatty() if stay is None else stay
        )


def _show(event: str, incident: "Incident") -> None:
    if event == "resolved":
        typer.secho(f"  RESOLVED  {incident.kind} incident on {incident.subject}: {incident.resolution}", fg="green")
    else:
        colour = "red" if incident.severity == "critical" else "yellow"
        typer.secho(f"  ALERT {event}, {incident.severity} {incident.kind}: {incident.summary}", fg=colour, bold=True)
