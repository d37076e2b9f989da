"""The settings that shape a model. They are saved with it, so that scheduled training does not undo them."""

from typing import Any

from cellwatch.config.settings import Settings
from cellwatch.config.training import KpiSetting, Training

_SHAPING = {
    "model",
    "components",
    "pooled",
    "kpis",
    "max_kpis",
    "period_minutes",
    "warnings_per_day",
    "criticals_per_day",
}


def choices_in(settings: Settings) -> dict[str, Any]:
    return {
        "training": settings.training.model_dump(mode="json", include=_SHAPING, exclude_unset=True),
        "kpis": {name: kpi.model_dump(mode="json", exclude_unset=True) for name, kpi in settings.kpis.items()},
    }


def with_choices(settings: Settings, choices: dict[str, Any]) -> Settings:
    """The choices fill in what the settings leave unsaid. Any `[kpis]` table replaces all the earlier ones."""
    training = Training(**choices.get("training", {}) | settings.training.model_dump(exclude_unset=True))
    kpis = settings.kpis or {name: KpiSetting(**kpi) for name, kpi in choices.get("kpis", {}).items()}
    return settings.model_copy(update={"training": training, "kpis": kpis})
