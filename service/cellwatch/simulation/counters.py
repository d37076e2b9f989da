"""The 24 KPIs that a simulated LTE cell reports, from its demand and its radio conditions."""

from dataclasses import dataclass

import numpy as np

from cellwatch.simulation.layout import Floats, Ints, Layout
from cellwatch_models.detector.kpi import Direction, Kind, Kpi, Topic


def _rate(name: str, bad: Direction, attempts: str | None) -> Kpi:
    return Kpi(name, Kind.RATE, bad, 0.1, Topic.FAILURES, 100, attempts)


KPIS = (
    Kpi("users", Kind.GAUGE, Direction.BOTH, 0.5, Topic.USERS),
    Kpi("active_users", Kind.GAUGE, Direction.BOTH, 0.1, Topic.USERS),
    Kpi("dl_volume_mb", Kind.VOLUME, Direction.BOTH, 10, Topic.TRAFFIC),
    Kpi("ul_volume_mb", Kind.VOLUME, Direction.BOTH, 1, Topic.TRAFFIC),
    Kpi("ul_prb_used", Kind.GAUGE, Direction.BOTH, 1, Topic.LOAD, 100),
    Kpi("dl_prb_used", Kind.GAUGE, Direction.BOTH, 1, Topic.LOAD, 100),
    Kpi("rrc_attempts", Kind.COUNT, Direction.BOTH, 1, Topic.ATTEMPTS),
    _rate("rrc_success_rate", Direction.DOWN, "rrc_attempts"),
    Kpi("erab_attempts", Kind.COUNT, Direction.BOTH, 1, Topic.ATTEMPTS),
    _rate("erab_success_rate", Direction.DOWN, "erab_attempts"),
    _rate("erab_drop_rate", Direction.UP, "erab_attempts"),
    Kpi("ho_attempts", Kind.COUNT, Direction.BOTH, 1, Topic.ATTEMPTS),
    _rate("ho_success_rate", Direction.DOWN, "ho_attempts"),
    Kpi("dl_throughput_mbps", Kind.GAUGE, Direction.DOWN, 1, Topic.THROUGHPUT),
    Kpi("ul_throughput_mbps", Kind.GAUGE, Direction.DOWN, 0.1, Topic.THROUGHPUT),
    Kpi("cqi_mean", Kind.GAUGE, Direction.DOWN, 0.2, Topic.RADIO),
    Kpi("max_users", Kind.GAUGE, Direction.BOTH, 1, Topic.USERS),
    Kpi("volte_traffic_erl", Kind.VOLUME, Direction.BOTH, 0.1, Topic.TRAFFIC),
    Kpi("dl_latency_ms", Kind.GAUGE, Direction.UP, 1, Topic.RADIO),
    Kpi("dl_bler", Kind.GAUGE, Direction.UP, 0.5, Topic.RADIO, 100),
    Kpi("rsrp_dbm", Kind.GAUGE, Direction.DOWN, 1, Topic.RADIO),
    Kpi("ul_sinr_db", Kind.GAUGE, Direction.DOWN, 0.5, Topic.RADIO),
    Kpi("ul_interference_dbm", Kind.GAUGE, Direction.UP, 1, Topic.RADIO),
    Kpi("availability", Kind.AVAILABILITY, Direction.DOWN, 1, Topic.OTHER, 100),
)

_SETUPS_PER_USER_HOUR = 235
_MB_PER_USER_HOUR = 118


@dataclass(frozen=True, slots=True)
class Conditions:
    """Arrays of shape (periods, cells). All but `demand`, the users expected, are drifts of variance 1."""

    demand: Floats
    appetite: Floats
    uploads: Floats
    movement: Floats
    radio: Floats
    trouble: Floats


def count(layout: Layout, now: Conditions, period: int, rng: np.random.Generator) -> dict[str, Floats | Ints]:
    """Each KPI of `KPIS` with shape (periods, cells), NaN where there was nothing to measure."""
    hours = period / 3600

    def jitter() -> Floats:
        return rng.standard_normal(now.demand.shape, dtype=np.float32)

    def scatter(log_factor: Floats, spread: Floats | float) -> Floats:
        factor: Floats = np.exp(log_factor + spread * jitter())
        return factor

    def failed_percent(attempts: Ints, usual_share: float) -> Floats:
        failures = rng.binomial(attempts, np.minimum(usual_share * fragility, 0.5))
        percent: Floats = 100 * failures / np.where(attempts > 0, attempts, np.nan)
        return percent

    # Users come in visits of some minutes, so that a quiet cell or a short period is lumpy, and at times empty.
    visits_per_user = 4 + 24 * hours
    users = rng.poisson(now.demand * visits_per_user).astype(np.float32) / visits_per_user
    users *= np.exp(0.02 * jitter())
    lumpiness = 1 / np.sqrt(1 + users * visits_per_user / 12)

    downloads = users * layout.appetite * scatter(0.14 * now.appetite, 0.1 + 0.4 * lumpiness)
    uploads = users * layout.appetite * scatter(0.08 * now.appetite + 0.13 * now.uploads, 0.1 + 0.4 * lumpiness)
    radio = (0.2 + 0.4 * lumpiness) * (0.85 * now.radio + 0.5 * jitter())
    dl_load = -np.expm1(-downloads / layout.capacity * np.exp(0.14 * (11.8 - layout.cqi - radio) + 0.06 * jitter()))
    ul_load = -np.expm1(-0.25 * uploads / layout.capacity * np.exp(0.12 * jitter()))
    cqi = np.clip(layout.cqi + radio - 0.8 * dl_load, 1, 15)
    interference = 9 * ul_load + 0.25 * now.trouble + 0.3 * jitter()
    fragility = layout.fragility * (1 + 2 * dl_load**2) * np.exp(0.5 * now.trouble - 0.3 * radio)

    setups = users * layout.chattiness * (_SETUPS_PER_USER_HOUR * hours) * scatter(0.04 * now.movement, 0.2 * lumpiness)
    rrc_attempts = rng.poisson(setups)
    erab_attempts = rrc_attempts + rng.poisson(0.6 * rrc_attempts * np.exp(0.06 * jitter()))
    ho_attempts = rng.poisson(0.2 * setups * layout.mobility * scatter(0.13 * now.movement, 0.3 * lumpiness))

    # Zero where the cell has users and NaN where it has none: what is measured on users is then missing.
    measured = np.where(users > 0, np.float32(0), np.float32(np.nan))
    speed = 0.05 + 0.3 * lumpiness
    return {
        "users": users,
        "active_users": 0.075 * (0.55 * downloads + 0.45 * uploads) * scatter(0.8 * dl_load, 0.08),
        "dl_volume_mb": downloads * (_MB_PER_USER_HOUR * hours),
        "ul_volume_mb": uploads * (0.09 * _MB_PER_USER_HOUR * hours),
        "ul_prb_used": 2.6 + 97 * ul_load,
        "dl_prb_used": 1 + 99 * dl_load,
        "rrc_attempts": rrc_attempts,
        "rrc_success_rate": 100 - failed_percent(rrc_attempts, 4e-4),
        "erab_attempts": erab_attempts,
        "erab_success_rate": 100 - failed_percent(erab_attempts, 4e-4),
        "erab_drop_rate": failed_percent(erab_attempts, 6e-5),
        "ho_attempts": ho_attempts,
        "ho_success_rate": 100 - failed_percent(ho_attempts, 1.2e-3),
        "dl_throughput_mbps": 34 * (1 - 0.85 * dl_load) * scatter(0.26 * (cqi - 11.8), speed) + measured,
        "ul_throughput_mbps": 4.2 * (1 - ul_load) * scatter(0.2 * (cqi - 11.8) + 0.1 * now.uploads, speed) + measured,
        "cqi_mean": cqi + measured,
        "max_users": np.ceil(users + np.sqrt(users) * scatter(np.full_like(users, 0.6), 0.2)),
        "volte_traffic_erl": rng.poisson(users * (1.2 * hours)) * np.exp(0.2 * jitter()) / (40 * hours),
        "dl_latency_ms": 11 / (1 - 0.85 * dl_load) * scatter(0.06 * (11.8 - cqi), 0.5 * speed) + measured,
        "dl_bler": 8.5 * scatter(0.05 * (11.8 - cqi), 0.3 * speed) + measured,
        "rsrp_dbm": layout.rsrp + 2.2 * radio + 2 * lumpiness * jitter() + measured,
        "ul_sinr_db": 13 + 1.6 * (cqi - 11.8) - 0.7 * interference + 1.5 * lumpiness * jitter() + measured,
        "ul_interference_dbm": layout.noise_floor + interference,
        "availability": np.full_like(users, 100),
    }
