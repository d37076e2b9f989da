"""How files and request bodies are read, and how large they may be."""

from enum import StrEnum

from pydantic import Field

from cellwatch.config.section import Section

MEGABYTE = 1024 * 1024


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    YEAR_FIRST = "year-first"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Reading(Section):
    """Each of these is worked out from the data when it is not set."""

    encoding: str | None = None
    sheet: str | None = None
    time_column: str | None = None
    cell_column: str | None = None
    site_column: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    ignore_columns: list[str] = Field([], description="Columns of numbers that are not KPIs")
    kpi_columns: list[str] = Field([], description="KPIs whose names make them look like ids or metadata")
    counter_names: dict[str, str] = Field({}, description="A name for each counter that is known by a number")


class Limits(Section):
    """For one request. A file may be larger than these in proportion to its size on disk."""

    body_bytes: int = Field(128 * MEGABYTE, gt=0, description="A request body, as sent")
    unpacked_bytes: int = Field(256 * MEGABYTE, gt=0)
    rows: int = Field(2_000_000, gt=0)
    values: int = Field(30_000_000, gt=0, description="Rows times columns")
    columns: int = Field(20_000, gt=0)
    id_length: int = Field(256, gt=0, description="Characters in an id or a KPI's name")
