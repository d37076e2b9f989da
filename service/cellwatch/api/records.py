"""POST /v1/records and POST /v1/score."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Literal, TypeVar

import polars as pl
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from cellwatch import metrics
from cellwatch.api.bodies import read_limited
from cellwatch.api.committer import Committer
from cellwatch.api.failures import Failure, reply, status_of
from cellwatch.errors import CellwatchError
from cellwatch.incidents.incident import Incident
from cellwatch.operations.deployment import Deployment
from cellwatch.pipeline.ingest import Delivery, Ingest
from cellwatch.pipeline.replay import SCORE_COLUMNS, replay
from cellwatch.records.batch import kpi_names
from cellwatch.records.export import iso_timestamps
from cellwatch.records.options import ReadOptions
from cellwatch.records.parsed import Parsed, RowError
from cellwatch.records.reader import read_body
from cellwatch.store.registry import ModelInfo

_Result = TypeVar("_Result")
_AHEAD_SECONDS = 86_400
_SMALL_BYTES = 2_048
"""Reading a plain JSON body this small costs less than handing it to a thread."""
_READERS = 3
"""Bodies unpacked at once, which bounds the memory that requests can take."""

_RECORD = {"timestamp": "2026-03-13T08:15:00", "cell_id": "0071", "site_id": "NORTH01", "users": 12.5, "cqi_mean": 10.2}
_RECORD_SCHEMA = {
    "type": "object",
    "required": ["timestamp", "cell_id"],
    "properties": {
        "timestamp": {"type": ["string", "number"], "description": "The start of the period"},
        "cell_id": {"type": ["string", "integer"]},
        "site_id": {"type": ["string", "integer", "null"]},
        "group": {"type": ["string", "null"]},
        "kpis": {"type": "object", "additionalProperties": {"type": ["number", "null"]}},
    },
    "additionalProperties": {"type": ["number", "null"], "description": "A KPI"},
}
_FILE = {"schema": {"type": "string", "format": "binary"}}
_BODY = {
    "requestBody": {
        "required": True,
        "description": "Any of these may have `Content-Encoding: gzip`.",
        "content": {
            "application/json": {
                "schema": {"oneOf": [_RECORD_SCHEMA, {"type": "array", "items": _RECORD_SCHEMA}]},
                "examples": {
                    "several": {"value": [_RECORD, _RECORD | {"cell_id": "0072", "cqi_mean": None}]},
                    "one, with nested KPIs": {
                        "value": {"timestamp": "2026-03-13T08:15:00", "cell_id": "0071", "kpis": {"users": 12.5}}
                    },
                },
            },
            "text/csv": {
                "schema": {"type": "string"},
                "example": "timestamp,cell_id,users\n2026-03-13 08:15,0071,12.5\n",
            },
            "application/x-ndjson": _FILE,
            "application/xml": _FILE,
            "application/vnd.apache.parquet": _FILE,
            "application/vnd.apache.arrow.stream": _FILE,
            "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": _FILE,
        },
    }
}


class Receipt(BaseModel):
    accepted: int = Field(examples=[2])
    rejected: int = Field(examples=[0])
    errors: list[RowError] = Field(description="The first hundred rows rejected, or values dropped from kept rows")
    notes: list[str] = Field([], description="Anything else worth knowing, such as KPIs that the model does not use")


class Refusal(Receipt, Failure):
    pass


class RecordScore(BaseModel):
    timestamp: str
    cell_id: str
    log_likelihood: float | None
    score: float | None
    level: Literal["normal", "warning", "critical", "learning"]
    top_kpi: str | None


class ScoreReply(Receipt):
    scores: list[RecordScore]
    incidents: list[Incident]


def router(deployment: Deployment) -> APIRouter:
    settings = deployment.settings
    committer = Committer(Ingest(deployment.store, settings.storage))
    readers = asyncio.Semaphore(_READERS)
    routes = APIRouter(prefix="/v1", tags=["records"])
    refused: dict[int | str, dict[str, Any]] = {422: {"model": Refusal, "description": "No row was good"}}

    async def in_turn(work: Callable[[], _Result]) -> _Result:
        async with readers:
            return await run_in_threadpool(work)

    async def parse(request: Request, body: bytes, info: ModelInfo | None) -> Parsed:
        conventions = info.conventions if info else None
        options = ReadOptions.from_settings(settings, conventions, int(time.time()) + _AHEAD_SECONDS)
        kind, encoding = request.headers.get("content-type"), request.headers.get("content-encoding")

        def read() -> Parsed:
            return read_body(body, kind, encoding, options)

        is_small = len(body) <= _SMALL_BYTES and body.startswith((b"{", b"[")) and not encoding
        return read() if is_small else await in_turn(read)

    @routes.post("/records", status_code=202, response_model=Receipt, responses=refused, openapi_extra=_BODY)
    async def post_records(request: Request) -> Response:
        """Keep the good rows, and name the bad ones. The 202 comes once they are durable."""
        try:
            body = await read_limited(request, settings.limits.body_bytes)
            started, (version, info) = time.perf_counter(), deployment.active()
            parsed = await parse(request, body, info)
            await committer.commit(Delivery(deployment.inventory.apply(parsed.batch), version, parsed.causes))
        except CellwatchError as error:
            metrics.INGEST_REQUESTS.labels(status_of(error)).inc()
            raise
        response = reply(202, _receipt(parsed, info)) if len(parsed.batch) else _refusal(parsed)
        metrics.INGEST_SECONDS.observe(time.perf_counter() - started)
        metrics.INGEST_REQUESTS.labels(response.status_code).inc()
        return response

    @routes.post("/score", response_model=ScoreReply, responses=refused, openapi_extra=_BODY)
    async def post_score(request: Request) -> Response:
        """Replay the records from the model's initial state. Nothing is stored, and nobody is paged."""
        _, info = deployment.active()
        parsed = await parse(request, await read_limited(request, settings.limits.body_bytes), info)

        def score() -> Response:
            result = replay(deployment.model(), parsed.batch, settings)
            table = iso_timestamps(result.scores[SCORE_COLUMNS]).with_columns(
                pl.col(pl.Float32).cast(pl.Float64).round(4)
            )
            incidents = [incident.model_dump(mode="json") for incident in result.incidents]
            return reply(200, _receipt(parsed, info) | {"scores": table.to_dicts(), "incidents": incidents})

        return await in_turn(score) if len(parsed.batch) else _refusal(parsed)

    return routes


def _receipt(parsed: Parsed, info: ModelInfo | None) -> dict[str, Any]:
    receipt = {"accepted": len(parsed.batch), "rejected": parsed.rejected, "errors": list(map(asdict, parsed.errors))}
    modelled = {name for group in info.groups for name in group.inputs} if info else None
    unknown = [name for name in kpi_names(parsed.batch) if name not in modelled] if modelled else []
    if unknown:
        more = f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
        return receipt | {"notes": [f"Kept but not scored, since not in the model: {', '.join(unknown[:10])}{more}."]}
    return receipt


def _refusal(parsed: Parsed) -> Response:
    first = next((f" Row {error.row}: {error.message}" for error in parsed.errors), "")
    return reply(422, {"detail": f"Expected at least one good record.{first}", **_receipt(parsed, None)})
