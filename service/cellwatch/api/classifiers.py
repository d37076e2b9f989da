"""/v1/classifiers: train a classifier from a table, follow its job, and classify rows."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar

import polars as pl
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel

from cellwatch.api.bodies import read_limited
from cellwatch.classification.descriptions import Method, Prediction, Status
from cellwatch.classification.examples import read_labelled
from cellwatch.classification.folder import NAME_PATTERN
from cellwatch.classification.library import Library, Predictions
from cellwatch.config.settings import Settings
from cellwatch.errors import LimitError
from cellwatch.records.options import ReadOptions
from cellwatch.records.reader import read_table

Result = TypeVar("Result")

_MOST_ANSWER_BYTES = 256 * 1024 * 1024

# The library checks names, and words its refusal better than a pattern would.
Name = Annotated[str, Path(examples=["causes"], json_schema_extra={"pattern": f"^{NAME_PATTERN}$"})]

_TO_TRAIN_ON = [
    {"id": f"incident-{row}", "drop_rate": drops + row / 10, "cqi": cqi - row / 10, "cause": cause}
    for row, (drops, cqi, cause) in enumerate([(6, 0, "transport"), (1, -5, "interference")] * 6)
]
_TO_CLASSIFY = [{"id": "incident-12", "drop_rate": 1.4, "cqi": -4.8}]
_ANSWER = {"id": "incident-12", "label": "interference", "probabilities": {"interference": 0.97, "transport": 0.03}}


class StatusList(BaseModel):
    items: list[Status]


class PredictionList(BaseModel):
    """In the order of the rows sent."""

    items: list[Prediction]


def router(settings: Settings) -> APIRouter:
    routes = APIRouter(prefix="/v1/classifiers", tags=["classifiers"])
    library = Library(settings.data, settings.classifiers)
    options = ReadOptions.from_settings(settings)
    # Tables take seconds. They queue for two threads of their own, and leave the shared pool to ingest.
    threads = CapacityLimiter(2)

    async def with_table(request: Request, work: Callable[[Callable[..., pl.DataFrame]], Result]) -> Result:
        """Hand `work` a function that reads the body as a table."""
        body = await read_limited(request, settings.classifiers.body_bytes)
        kind, encoding = request.headers.get("content-type"), request.headers.get("content-encoding")
        read = partial(read_table, body, options, content_type=kind, content_encoding=encoding)
        return await to_thread.run_sync(work, read, limiter=threads)

    @routes.get("")
    def list_classifiers() -> StatusList:
        """Every classifier, by name."""
        return StatusList(items=library.statuses())

    @routes.post("/{name}", status_code=202, openapi_extra=_table(_TO_TRAIN_ON))
    async def train_classifier(
        request: Request,
        response: Response,
        name: Name,
        label: Annotated[
            str, Query(description="The column to predict. Empty means unlabelled", examples=["cause"])
        ] = "label",
        method: Annotated[Method, Query(description="`auto` chooses by cross-validation")] = Method.AUTO,
        exclude: Annotated[list[str], Query(description="A column not to learn from")] = [],  # noqa: B006
        feature: Annotated[list[str], Query(description="A column to learn from. If any is named, only those")] = [],  # noqa: B006
    ) -> Status:
        """Start a job on the table in the body, then poll `Location`.

        Ids and times are left out. A classifier of this name goes on answering until the job succeeds.
        """
        status = await with_table(
            request, lambda read: library.train(name, read_labelled(read, label), label, method, exclude, feature)
        )
        response.headers["Location"] = f"{routes.prefix}/{name}"
        return status

    @routes.get("/{name}")
    def show_classifier(name: Name) -> Status:
        """The latest job, and the classifier with its cross-validated figures and confusion matrix."""
        return library.status(name)

    @routes.post(
        "/{name}/predict",
        response_model=PredictionList,
        responses={200: {"content": {"application/json": {"example": {"items": [_ANSWER]}}}}},
        openapi_extra=_table(_TO_CLASSIFY),
    )
    async def predict(request: Request, name: Name) -> Response:
        """Classify the rows in the body. They need the columns trained on, in any order, and may have others."""
        answer = await with_table(request, lambda read: _as_json(library.predict(name, read())))
        return Response(answer, media_type="application/json")

    @routes.delete("/{name}", status_code=204)
    def delete_classifier(name: Name) -> None:
        """Delete the classifier, and stop its job if it has one."""
        library.delete(name)

    return routes


def _as_json(found: Predictions) -> str:
    """A `PredictionList`, without an object for each row."""
    # Every row repeats every class's name, so a small request could ask for gigabytes.
    most_rows = _MOST_ANSWER_BYTES // sum(len(name.encode()) + 12 for name in found.classes)
    if len(found.labels) > most_rows:
        raise LimitError(
            f"Expected at most {most_rows:,} rows for these classes, got {len(found.labels):,}. Send fewer."
        )
    probabilities = pl.DataFrame(found.probabilities, schema=found.classes, orient="row").to_struct()
    rows = pl.DataFrame({"id": found.ids, "label": found.labels, "probabilities": probabilities})
    return f'{{"items":{rows.write_json()}}}'


def _table(example: list[dict[str, Any]]) -> dict[str, Any]:
    row = {"type": "object", "additionalProperties": True}
    content = {
        "application/json": {"schema": {"anyOf": [{"type": "array", "items": row}, row]}, "example": example},
        "text/csv": {"schema": {"type": "string"}, "example": pl.DataFrame(example).write_csv(float_precision=1)},
    }
    description = "A table: CSV, JSON, NDJSON, Parquet, Arrow or xlsx, by `Content-Type`. It may be gzipped."
    return {"requestBody": {"required": True, "description": description, "content": content}}
