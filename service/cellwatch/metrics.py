"""The Prometheus metrics that belong to one process. Those of the whole deployment are read from the store."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)

INGEST_SECONDS = Histogram(
    "cellwatch_ingest_seconds", "From a request's last byte to its 202", buckets=_SECONDS, registry=REGISTRY
)
INGEST_REQUESTS = Counter("cellwatch_ingest_requests", "Ingest requests by status", ["status"], registry=REGISTRY)
LATENCY = Histogram(
    "cellwatch_latency_seconds", "From records' 202 to their incidents' commit", buckets=_SECONDS, registry=REGISTRY
)
ROLE_FAILURES = Counter("cellwatch_role_failures", "Times a role failed and started again", ["role"], registry=REGISTRY)

for _status in ("202", "400", "413", "415", "422", "503"):
    INGEST_REQUESTS.labels(_status)
