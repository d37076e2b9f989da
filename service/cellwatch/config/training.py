"""What the trainer fits, and when."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from cellwatch.config.section import Section

_Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]
_Positive = Annotated[FiniteFloat, Field(gt=0)]


class Training(Section):
    model: Literal["gplsa", "time-gmm", "gmm", "time-gaussian", "gaussian"] = "gplsa"
    components: int | None = Field(None, ge=1, le=256, description="K. Chosen from the data unless given")
    pooled: bool = Field(False, description="The paper's form: no cell profiles and no evidence window")
    seed: int = Field(0, ge=0, lt=2**32)
    warnings_per_day: _Positive | None = Field(None, description="What the whole network may open while healthy")
    criticals_per_day: _Positive | None = None
    period_minutes: int | None = Field(None, ge=1, le=60, description="Learned from the history unless given")
    kpis: _Names = Field((), description="Model only the KPIs with these names, in which * stands for anything")
    max_kpis: int = Field(40, ge=1, le=256, description="The most KPIs that are chosen for one group")
    update: bool = Field(False, description="Update the active model's mixtures in place of fitting new ones")

    days: int = Field(28, ge=2, le=3660, description="How much stored history to train on")
    automatic: bool = Field(True, description="Whether the service trains a first model and retrains")
    first_after_days: int = Field(7, ge=2, description="The history that an empty service waits for")
    every_days: _Positive = Field(7, description="How much new data calls for retraining")
    rest_minutes: float = Field(60, ge=0, le=1e6, description="The least wall-clock time from one model to the next")
    keep_versions: int = Field(10, ge=1)
    dask: str | None = Field(None, description="The address of a Dask scheduler whose workers share the data folder")


class KpiSetting(Section):
    """Corrects what was inferred about a KPI or, with a numerator, defines a new one from counters."""

    ignore: bool = False
    kind: Literal["count", "volume", "gauge", "rate", "availability", "downtime", "planned_downtime"] | None = None
    topic: Literal["users", "traffic", "load", "attempts", "failures", "throughput", "radio", "other"] | None = None
    bad: Literal["up", "down", "both"] | None = None
    least_change: _Positive | None = None
    full_scale: _Positive | None = None
    numerator: _Names = ()
    denominator: _Names = ()
    scale: _Positive = Field(1.0, description="Multiplies a ratio: 100 makes it a percentage")

    @model_validator(mode="after")
    def _scale_needs_a_ratio(self) -> Self:
        if self.scale != 1 and not self.numerator:
            raise ValueError("scale multiplies a ratio, so it needs a numerator. Did you mean full_scale?")
        return self
