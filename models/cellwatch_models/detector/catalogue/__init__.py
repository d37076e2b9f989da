"""The KPI catalogue: what each KPI is, worked out from its name and its values."""

from cellwatch_models.detector.catalogue.choice import most_useful, success_counters
from cellwatch_models.detector.catalogue.inference import infer_catalogue

__all__ = ["infer_catalogue", "most_useful", "success_counters"]
