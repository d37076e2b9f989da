"""Build the Grafana dashboards: python deploy/grafana/build.py [FOLDER]

Every API process reports the whole deployment's figures, so those are taken with `max` and never summed over instances.
"""

import json
import sys
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import barchart, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import DataSourceRef, LegendDisplayMode, LegendPlacement
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = DataSourceRef(type_val="prometheus", uid="prometheus")


def query(expression: str, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).ref_id(ref)


def legend(*, shown: bool) -> common.VizLegendOptions:
    return (
        common.VizLegendOptions()
        .show_legend(shown)
        .display_mode(LegendDisplayMode.LIST)
        .placement(LegendPlacement.BOTTOM)
    )


def transformation(name: str, **options: Any) -> models.DataTransformerConfig:
    return models.DataTransformerConfig(id_val=name, options=options)


def number(title: str, expression: str, unit: str = "short", *steps: tuple[float | None, str]) -> stat.Panel:
    """Each step is the value from which a colour applies."""
    colours = [models.Threshold(value, colour) for value, colour in steps or [(None, "text")]]
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .with_target(query(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(colours))
        .unit(unit)
        .span(4)
        .height(4)
    )


def graph(title: str, unit: str, *lines: tuple[str, str]) -> timeseries.Panel:
    """Each line is a legend and an expression."""
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).min(0).span(8).height(8)
    for ref, (name, expression) in zip("ABCD", lines, strict=False):
        panel.with_target(query(expression, ref).legend_format(name).range())
    return panel.legend(legend(shown=True))


def by_hour(title: str, expression: str, unit: str, description: str) -> barchart.Panel:
    return (
        barchart.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .with_target(query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(transformation("organize", excludeByName={"Time": True}))
        .with_transformation(transformation("sortBy", sort=[{"field": "hour"}]))
        .x_field("hour")
        .legend(legend(shown=False))
        .unit(unit)
        .span(8)
        .height(8)
    )


def rate(counter: str, by: str = "", over_instances: str = "max") -> str:
    return f"{over_instances} by ({by}) (rate({counter}[$__rate_interval]))"


def increase(counter: str, by: str, window: str) -> str:
    return f"max by ({by}) (increase({counter}[{window}]))"


def quantiles(histogram: str) -> list[tuple[str, str]]:
    buckets = rate(f"{histogram}_bucket", "le", "sum")
    return [(name, f"histogram_quantile({share}, {buckets})") for name, share in (("median", 0.5), ("p99", 0.99))]


def board(uid: str, title: str, panels: list[Any]) -> dashboard.Dashboard:
    links = dashboard.DashboardLink("Dashboards").type(models.DashboardLinkType.DASHBOARDS).tags(["cellwatch"])
    built = dashboard.Dashboard(title).uid(uid).tags(["cellwatch"]).refresh("30s").time("now-6h", "now").link(links)
    for index, panel in enumerate(panels, 1):
        built.with_panel(panel.id(index))
    return built


def worst_incidents() -> table.Panel:
    expression = "max by (incident, kind, severity, cell, kpi) (cellwatch_worst_incident_cell_hours)"
    link = {"title": "Open in cellwatch", "url": "${console:raw}/incidents/${__value.raw}", "targetBlank": True}
    lost = "cell-hours lost"
    return (
        table.Panel()
        .title("Worst open incidents")
        .datasource(SOURCE)
        .with_target(query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(transformation("organize", excludeByName={"Time": True}, renameByName={"Value": lost}))
        .with_transformation(transformation("sortBy", sort=[{"field": lost, "desc": True}]))
        .override_by_name("incident", [models.DynamicConfigValue("links", [link])])
        .span(24)
        .height(8)
    )


def network() -> dashboard.Dashboard:
    def open_now(by: str, selector: str = "") -> str:
        return f"sum by ({by}) (max by (kind, severity) (cellwatch_open_incidents{selector}))"

    def anomalous_share(by: str, window: str) -> str:
        anomalous, scored = (
            f"sum by ({by}) ({increase(f'cellwatch_scores_total{{{levels}}}', 'hour, level', window)})"
            for levels in ('level=~"warning|critical"', 'level!="learning"')
        )
        return f"{anomalous} / ({scored} > 0)"

    def threshold(level: str) -> barchart.Panel:
        expression = f'max by (hour) (cellwatch_threshold_log_likelihood{{group="$group", level="{level}"}})'
        description = f"A single record with a log-likelihood below this is {level}."
        return by_hour(f"{level.title()} threshold by local hour", expression, "none", description)

    cells, reporting = (f"max by (group) (cellwatch_{name})" for name in ("cells", "cells_reporting"))
    opened = increase("cellwatch_incidents_total", "kind, severity", "$__range")
    panels = [
        number("Critical", open_now("", '{severity="critical"}'), "short", (None, "green"), (1, "red")),
        number("Warnings", open_now("", '{severity="warning"}'), "short", (None, "green"), (1, "orange")),
        number("Opened in this range", f"round(sum({opened}))"),
        number("Cells", f"sum({cells})"),
        number("Reporting", f"sum({reporting}) / sum({cells})", "percentunit", (None, "red"), (0.7, "green")),
        number("Since the last period", "time() - max(cellwatch_data_clock_moved_timestamp_seconds)", "s"),
        worst_incidents(),
        graph("Open incidents by kind", "short", ("{{kind}}", open_now("kind"))),
        graph("Open incidents by severity", "short", ("{{severity}}", open_now("severity"))),
        graph("Anomalous records, over an hour", "percentunit", ("share", anomalous_share("", "1h"))),
        by_hour(
            "Anomalous records by local hour",
            anomalous_share("hour", "$__range"),
            "percentunit",
            "The share at warning or above. In a healthy network no hour stands out.",
        ),
        threshold("warning"),
        threshold("critical"),
        graph("Cells", "short", ("{{group}} known", cells), ("{{group}} reporting", reporting)).span(24),
    ]
    groups = (
        dashboard.QueryVariable("group")
        .label("Thresholds of group")
        .datasource(SOURCE)
        .query("label_values(cellwatch_threshold_log_likelihood, group)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
    console = dashboard.TextBoxVariable("console").label("cellwatch's address").default_value("http://localhost:8000")
    return board("cellwatch-network", "cellwatch: network", panels).with_variable(groups).with_variable(console)


def service() -> dashboard.Dashboard:
    def hourly(name: str, by: str = "") -> str:
        return increase(f"cellwatch_{name}_total", by, "1h")

    def of_processes(metric: str) -> str:
        return f'{metric}{{job="cellwatch"}}'

    age = "time() - max(cellwatch_model_trained_timestamp_seconds)"
    waiting = "max by (receiver) (cellwatch_receiver_waiting_seconds)"
    panels = [
        number("Processes", f"sum({of_processes('up')})", "short", (None, "red"), (1, "green")),
        number("Workers", "max(cellwatch_workers)", "short", (None, "red"), (1, "green")),
        number("Backlog", "max(cellwatch_backlog_records)"),
        number("Store full", "max(cellwatch_store_fullness_ratio)", "percentunit", (None, "green"), (0.8, "red")),
        number("Undelivered", "max(cellwatch_receiver_pending)", "short", (None, "green"), (1, "orange")),
        number("Model age", age, "s", (None, "green"), (21 * 86400, "orange")),
        graph(
            "Records a second",
            "short",
            ("accepted", rate("cellwatch_records_accepted_total")),
            ("scored", rate("cellwatch_records_scored_total")),
        ),
        graph("Backlog", "short", ("records", "max(cellwatch_backlog_records)")),
        graph("Ingest requests", "reqps", ("{{status}}", rate("cellwatch_ingest_requests_total", "status", "sum"))),
        graph("Rejections in the past hour", "short", ("{{cause}}", hourly("rejections", "cause"))),
        graph(
            "Late or unscorable records in the past hour",
            "short",
            ("late", hourly("records_late")),
            ("set aside", hourly("records_set_aside")),
        ),
        graph(
            "Data clock behind the wall clock",
            "s",
            ("{{group}}", "time() - max by (group) (cellwatch_data_clock_timestamp_seconds)"),
        ).description("For records with no UTC offset, this also holds the zone's offset."),
        graph("Request to 202", "s", *quantiles("cellwatch_ingest_seconds")),
        graph("202 to incident", "s", *quantiles("cellwatch_latency_seconds")),
        graph("Oldest undelivered event", "s", ("{{receiver}}", waiting)),
        graph(
            "Deliveries in the past hour",
            "short",
            ("{{receiver}} {{outcome}}", hourly("deliveries", "receiver, outcome")),
        ),
        graph("Memory", "bytes", ("{{service}} {{instance}}", of_processes("process_resident_memory_bytes"))),
        graph(
            "Processor cores",
            "short",
            ("{{service}} {{instance}}", rate(of_processes("process_cpu_seconds_total"), "service, instance")),
        ),
    ]
    return board("cellwatch-service", "cellwatch: service", panels)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    for build in (network, service):
        text = json.dumps(build().build(), cls=JSONEncoder, indent=1, sort_keys=True)
        (folder / f"{build.__name__}.json").write_text(text + "\n")
