"""Gaussian and Student-t mixtures of KPI values given the time slot, all fitted by one EM engine."""

from cellwatch_models.mixture.estimators import (
    GMM,
    GPLSA,
    Gaussian,
    Mixture,
    NotFittedError,
    TimeGaussian,
    TimeGMM,
    mixture_from_arrays,
)

__all__ = ["GMM", "GPLSA", "Gaussian", "Mixture", "NotFittedError", "TimeGMM", "TimeGaussian", "mixture_from_arrays"]
