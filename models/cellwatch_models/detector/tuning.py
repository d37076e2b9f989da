"""The detector's constants. A model keeps its own copy, and the ablation benchmark switches parts off through them."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Profiles
    common_traffic: float = 1.0
    """0 judges each KPI alone, and not given the traffic that the cell carries."""
    load_noise: float = 1.0
    """0 ignores that a KPI is noisier when few users are behind it."""
    hourly_prior: float = 10.0
    """The days' worth of weight that a cell's overall spread has in its spread at one hour."""
    own_side: float = 0.85
    """How far the spread of traffic below its profile is set apart from the spread above."""
    weekend_doubt: float = 5.0
    """A weekend's effect must be this many times its own noise, in variance, before any of it is believed."""
    holidays: float = 2.0
    """How fast a day's traffic may show that it is of the other type of day. 0 trusts the calendar."""
    half_life_days: float = 8.0
    """A day this much older has half the weight in the centre."""
    timing: float = 0.35
    """Hours by which the day's rises and falls may come early or late."""
    smoothing: float = 0.5
    """How far a slot's centre moves to its neighbours', when the difference may be noise."""

    # Residuals
    least_share: float = 0.7
    """The share of a KPI's least change that is added to its spread."""
    good_side: float = 1.0
    """An improvement counts as at most this many spreads."""
    knee: float = 2.5
    """Residuals beyond this many spreads are compressed, so that one wild KPI does not outweigh several that agree."""
    few_users: float = 0.05
    """At this share of the cell's traffic, throughput and radio quality count half."""
    dither: float = 0.1
    """The variance of the noise that keeps the mixture from collapsing on ties."""

    # Learning
    level_hours: float = 72.0
    """The time constant with which levels follow growth. KPIs with a bad direction take three times as long."""
    volatility_hours: float = 40.0
    shape_days: float = 10.0
    wander: float = 0.8
    """The share of a KPI's small, steady residual over the last day that is expected to go on."""
    change_trip: float = 3.0
    """A KPI that has averaged this many spreads for some hours has changed, and learning stops."""

    # Evidence
    evidence_hours: float = 8.0
    """The time constant with which past surprises fade. Near 0, each period stands alone."""
    evidence_reference: float = 2.0
    traffic_test: float = 0.35
    """This and the next three weigh the directed tests. This one adds to the surprise of the log-likelihood."""
    loss_weight: float = 1.6
    """Lost traffic counts this many times as much as a surge, in the traffic test."""
    worst_kpi_test: float = 1.1
    quality_test: float = 1.3
    other_hour_test: float = 0.9
    hourly_tests: float = 1.0
    """0 gives the directed tests the same spread at every hour."""
