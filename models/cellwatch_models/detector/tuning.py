"""The detector's constants. A model keeps its own copy, and the ablation benchmark switches parts off through them."""

from typing import NamedTuple


class Tuning(NamedTuple):
    common_traffic: float = 1.0
    """0 judges each KPI alone, and not given the traffic that the cell carries."""
    load_noise: float = 1.0
    """0 ignores that a KPI is noisier when few users are behind it."""
    hourly_prior: float = 5.0
    """The days' worth of weight that a cell's overall spread has in its spread at one hour."""
    own_side: float = 0.6
    """How far the spread of traffic below its profile is set apart from the spread above."""
    weekends: float = 1.0
    """0 gives every day of the week the same profile."""
    smoothing: float = 0.5
    """How far a slot's centre moves to its neighbours', when the difference may be noise."""
    least_share: float = 0.7
    """The share of a KPI's least change that is added to its spread."""
    good_side: float = 1.0
    """An improvement counts as at most this many spreads."""
    knee: float = 2.0
    """Residuals beyond this many spreads are compressed, so that one wild KPI does not outweigh several that agree."""
    carry_over: float = 0.3
    """The share of the previous period's traffic residual that is expected to persist."""
    level_hours: float = 72.0
    """The time constant with which levels follow growth. KPIs with a bad direction take three times as long."""
    volatility_hours: float = 50.0
    shape_days: float = 14.0
    change_trip: float = 2.5
    """A KPI that has averaged this many spreads for some hours has changed, and learning stops."""
    dither: float = 0.1
    """The variance of the noise that keeps the mixture from collapsing on ties."""
    evidence_hours: float = 4.5
    """The time constant with which past surprises fade. Near 0, each period stands alone."""
    evidence_reference: float = 1.5
    evidence_cap: float = 10.0
    degradation: float = 1.0
    """The weight of the one-sided test beside the mixture's log-likelihood."""
    a: float = 0.0
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0
