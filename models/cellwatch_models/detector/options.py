"""What a detector is asked to be, and what training made of it."""

from dataclasses import dataclass

MODELS = ("gplsa", "time-gmm", "gmm", "time-gaussian", "gaussian")


class TooLittleHistoryError(ValueError):
    """The rows cannot train a detector. The message is fit to show to a user."""


@dataclass(frozen=True, slots=True)
class DetectorOptions:
    model: str = "gplsa"
    components: int | None = None
    pooled: bool = False
    """The paper's form: one mixture over all cells' values, with no cell profiles and no evidence window."""
    seed: int = 0
    warnings_per_day: float | None = None
    criticals_per_day: float | None = None

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise ValueError(f"Expected a model among {', '.join(MODELS)}, got {self.model!r}.")

    def budget(self, cells: int) -> tuple[float, float]:
        """The episodes a day that a healthy network of this size may open: at warning or above, and critical."""
        warnings = self.warnings_per_day or min(0.05 * cells, 8 * max(1, cells / 3000))
        criticals = self.criticals_per_day or min(0.01 * cells, 2)
        return warnings, min(criticals, warnings)


@dataclass(frozen=True, slots=True)
class Summary:
    components: int
    warnings_per_day: float
    criticals_per_day: float
    warning_score: float
    critical_score: float
    share_left_out: float
    """Of the training rows, those in episodes so far beyond the fitted tail that they were taken for real faults."""
    warning_log_likelihood: tuple[float, ...]
    """By local hour, the log-likelihood at which one complete record alone is a warning."""
    critical_log_likelihood: tuple[float, ...]
