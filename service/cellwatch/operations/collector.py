"""The Prometheus metrics of the whole deployment, read from the store at each scrape.

Every API process gives the same figures, so queries take `max` over instances and not `sum`.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cellwatch.errors import UnavailableError
from cellwatch.incidents.incident import Kind, Severity
from cellwatch.notify.status import receiver_states
from cellwatch.operations.deployment import Deployment
from cellwatch.operations.incidents import IncidentFilter, list_incidents
from cellwatch.pipeline.progress import data_clocks, progress
from cellwatch.records.parsed import Cause
from cellwatch.store.incidents import OPEN, seconds

WORST_INCIDENTS = 20
_HOURS = [f"{hour:02d}" for hour in range(24)]
_TOTALS = {
    "records_accepted": "Records made durable",
    "records_scored": "Records through the scoring stage",
    "records_late": "Records older than the lateness window",
    "records_set_aside": "Records that could not be scored",
    "entries_set_aside": "Log entries that could not be scored",
}

_Samples = Iterable[tuple[Sequence[str], float]]


class DeploymentCollector(Collector):
    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._store = deployment, deployment.store

    def collect(self) -> Iterator[Metric]:
        yield from self._model()
        try:
            families = [*self._flow(), *self._incidents()]
        except UnavailableError:
            families = []
        yield _gauge("store_up", "Whether the store answered", [], [([], bool(families))])
        yield from families

    def _flow(self) -> Iterator[Metric]:
        done, clocks = progress(self._store), data_clocks(self._store)
        receivers = receiver_states(self._deployment.settings, self._store)
        counters = done.counters
        for name, meaning in _TOTALS.items():
            yield _counter(counters, name, meaning)
        yield _counter(counters, "rejections", "Rows or values refused at ingest", cause=list(Cause))
        levels = ["normal", "warning", "critical", "learning"]
        yield _counter(counters, "scores", "Scores given, by the record's local hour", hour=_HOURS, level=levels)
        yield _counter(counters, "incidents", "Incidents opened", kind=list(Kind), severity=list(Severity))
        results = ["promoted", "rejected", "failed", "superseded"]
        yield _counter(counters, "trainings", "Trainings by the service itself", result=results)
        names, outcomes = [receiver.name for receiver in receivers], ["delivered", "failed", "dropped"]
        yield _counter(counters, "deliveries", "Attempts to tell a receiver", receiver=names, outcome=outcomes)

        yield _gauge("backlog_records", "Records not yet scored and correlated", [], [([], done.backlog)])
        yield _gauge("store_fullness_ratio", "Ingest waits from 0.9", [], [([], self._store.fullness())])
        workers = sum(name.startswith("worker:") for name in self._store.control.leases())
        yield _gauge("workers", "Worker processes alive", [], [([], workers)])
        for name, meaning, value in (
            ("data_clock_timestamp_seconds", "The latest period reached", lambda clock: seconds(clock.period)),
            ("data_clock_moved_timestamp_seconds", "When it was reached", lambda clock: clock.moved_at.timestamp()),
            ("period_seconds", "The length of a period", lambda clock: clock.period_seconds),
            ("cells", "Cells known", lambda clock: clock.cells),
            ("cells_reporting", "Cells in the latest decided period", lambda clock: clock.cells_reporting),
        ):
            yield _gauge(name, meaning, ["group"], [([clock.group], value(clock)) for clock in clocks])
        yield _gauge("receiver_pending", "Undelivered events", ["receiver"], [([r.name], r.pending) for r in receivers])
        waits = [([r.name], time.time() - r.waiting_since.timestamp() if r.waiting_since else 0) for r in receivers]
        yield _gauge("receiver_waiting_seconds", "The age of the oldest undelivered event", ["receiver"], waits)

    def _incidents(self) -> Iterator[Metric]:
        counts = [(pair, self._store.control.count(OPEN, ":".join(pair))) for pair in product(Kind, Severity)]
        yield _gauge("open_incidents", "Incidents open now", ["kind", "severity"], counts)
        worst = list_incidents(self._store, IncidentFilter(state="open", limit=WORST_INCIDENTS)).items
        yield _gauge(
            "worst_incident_cell_hours",
            f"The service lost in each of the {WORST_INCIDENTS} worst open incidents. `cell` is a wider one's subject",
            ["incident", "kind", "severity", "cell", "kpi"],
            [
                ([i.id, i.kind, i.severity, i.subject, i.kpis[0].name if i.kpis else ""], i.impact.cell_hours)
                for i in worst
            ],
        )

    def _model(self) -> Iterator[Metric]:
        _, info = self._deployment.active()
        yield _gauge("model_active", "Whether there is a model to score with", [], [([], info is not None)])
        if info is None:
            return
        trained = [([info.version], info.trained_at.timestamp())]
        yield _gauge("model_trained_timestamp_seconds", "When the active model was trained", ["version"], trained)
        thresholds = [
            ([group.name, hour, level], value)
            for group, level in product(info.groups, Severity)
            for hour, value in zip(_HOURS, getattr(group.summary, f"{level}_log_likelihood"), strict=True)
        ]
        yield _gauge("threshold_log_likelihood", "Where one period alerts", ["group", "hour", "level"], thresholds)


def _gauge(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    family = GaugeMetricFamily(f"cellwatch_{name}", meaning, labels=labels)
    for values, value in samples:
        family.add_metric([str(each) for each in values], float(value))
    return family


def _counter(counters: Counter[str], name: str, meaning: str, **labels: Sequence[str]) -> Metric:
    """Every combination is given from the start, since Prometheus cannot see a series rise from nothing."""
    family = CounterMetricFamily(f"cellwatch_{name}", meaning, labels=list(labels))
    for values in product(*labels.values()):
        family.add_metric([str(each) for each in values], counters[":".join([name, *values])])
    return family
