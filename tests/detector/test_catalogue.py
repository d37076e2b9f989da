from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cellwatch.records.batch import kpi_names
from cellwatch.simulation.counters import KPIS
from cellwatch.simulation.network import simulate
from cellwatch_models.detector.catalogue import infer_catalogue, most_useful, success_counters
from cellwatch_models.detector.catalogue.names import Meaning, read_name
from cellwatch_models.detector.kpi import Direction, Kind, Topic
from tests.support.shared import public_data

NAMES = {
    Meaning.PLANNED_DOWNTIME: "ESMode3; pmCellDowntimeMan; pmCellSleepTime; L.Cell.Unavail.Dur.Manual; "
    "L.Cell.Unavail.Dur.EnergySaving; SAMPLES_CELL_PLAN_UNAVAIL; 小区节能时长; planned_downtime; energy_saving_seconds",
    Meaning.DOWNTIME: "pmCellDowntimeAuto; L.Cell.Unavail.Dur.Sys; RRU.CellUnavailableTime.sum; "
    "SAMPLES_CELL_UNPLAN_UNAVAIL; 小区退服时长; downtime_s; Cell Unavailability (%); unplanned_downtime",
    Meaning.AVAILABILITY: "availability; Cell Availability(%); L.Cell.Avail.Dur; SAMPLES_CELL_AVAIL; 小区可用率; "
    "uptime; Cell Avail excl BLU; Availability excluding planned downtime; TCH Availability",
    Meaning.SUCCESS_RATE: "rrc_success_rate; RRC Setup Success Rate(%); E-UTRAN E-RAB stp SR; CSSR; HOSR; RRC_SR; "
    "RRC连接建立成功率; 无线接通率; Accessibility; RACH Stp Completion SR; ERABSR; rrcSuccessRate; VoLTE SR (%)",
    Meaning.FAILURE_RATE: "erab_drop_rate; Call Drop Rate (%); E-RAB DR, RAN View; DCR; 无线掉线率; E-RAB掉线率; "
    "DRB.PacketLossRateUl; TCH Blocking Rate; ho_failure_pct; 上行丢包率; dropRate",
    Meaning.ATTEMPTS: "RRC.ConnEstabAtt.sum; ERAB.EstabInitAttNbr.Sum; L.RRC.ConnReq.Att; L.E-RAB.AttEst; "
    "pmRrcConnEstabAtt; pmHoPrepAttLteIntraF; EPS_BEARER_SETUP_ATTEMPTS; MM.HoPrepInterReq; RRC连接请求次数; "
    "attTCHSeizures; handovers; L.E-RAB.NormRel; pmErabRelNormalEnb; Number of RRC Establishment Requests",
    Meaning.SUCCESSES: "RRC.ConnEstabSucc.sum; L.RRC.ConnReq.Succ; L.E-RAB.SuccEst; pmErabEstabSuccInit; "
    "SIGN_CONN_ESTAB_COMP; eNB间X2切换出成功次数; succTCHSeizures",
    Meaning.FAILURES: "L.E-RAB.AbnormRel; pmErabRelAbnormalEnbAct; ERAB.RelActNbr.sum; RRC.ConnEstabFailCause; "
    "L.RRC.SetupFail.Rej; dropped_calls; E-RAB异常释放次数; pmPagDiscarded; PDCP packets lost",
    Meaning.USERS: "users; RRC.ConnMean; RRC.ConnMax; DRB.UEActiveDl; DRB.MeanActiveUeDl; L.Traffic.User.Avg; "
    "pmRrcConnLevSum; pmActiveUeDlSum; RRC_CONN_UE_AVG; 有效RRC连接平均数; 平均用户数; "
    "Avg RRC Connected UEs; rnti_count",
    Meaning.TRAFFIC: "dl_volume_mb; DRB.PdcpSduVolumeDL; L.Thrp.bits.DL; pmPdcpVolDlDrb; PDCP_SDU_VOL_DL; "
    "空口下行业务字节数; 下行流量(GB); volte_traffic_erl; DL Traffic (GB); internet; VoLTE话务量; Payload MBytes",
    Meaning.LOAD: "load; RRU.PrbTotDl; RRU.PrbUsedUl; L.ChMeas.PRB.DL.Used.Avg; pmPrbUsedDlDtch; 下行PRB平均利用率; "
    "DL PRB Utilization Rate(%); 无线利用率; PDCCH CCE usage; DL Resource Block Utilizing Rate",
    Meaning.THROUGHPUT: "dl_throughput_mbps; DRB.UEThpDl; DRB.IPThpDl.QCI; User DL Average Throughput(Mbit/s); "
    "下行用户平均速率; dl_tput; DL User Thrp (kbps)",
    Meaning.CELL_THROUGHPUT: "Cell DL Average Throughput(Mbps); DRB.PdcpSduBitrateDl; 小区下行吞吐率",
    Meaning.QUALITY: "cqi_mean; Average CQI; CARR.WBCQIDist; rsrp_dbm; ul_sinr_db; SINR_PUSCH_AVG; 平均CQI; mcs_down",
    Meaning.INTERFERENCE: "L.UL.Interference.Avg; pmRadioRecInterferencePwr; RSSI_PUSCH_AVG; VS.MeanRTWP; "
    "上行干扰电平; UL RSSI (dBm); 每PRB平均干扰噪声",
    Meaning.RADIO_ERRORS: "dl_bler; DL IBLER(%); 下行误块率; HARQ Retransmission Rate",
    Meaning.DELAY: "dl_latency_ms; DRB.AirIfDelayDl; DRB.IPLatDl; 用户面时延; RRC.ConnEstabTimeMean",
    Meaning.DETAIL: "mcs_down_var; pmRrcConnLevSamp; L.Thrp.Time.DL; pmUeThpTimeDl; L.ChMeas.PRB.DL.Avail; "
    "DENOM_CELL_AVAIL",
    Meaning.UNKNOWN: "value; pmCounterNumber452; M8013C5; C373200000; temperature; kpi_07; ;  ",
}


@pytest.mark.parametrize("meaning", NAMES)
def test_names(meaning):
    read = {name: read_name(name).meaning for name in NAMES[meaning].split("; ")}
    assert {name: found for name, found in read.items() if found is not meaning} == {}


def catalogue(columns, period=900, corrections=None):
    values = np.column_stack(list(columns.values())).astype(np.float32)
    return {kpi.name: kpi for kpi in infer_catalogue(list(columns), values, period, corrections)}


@pytest.fixture
def counters():
    rng = np.random.default_rng(0)
    busy = rng.lognormal(0, 1, 2000)
    first, second = rng.poisson(300 * busy) + 1, rng.poisson(80 * busy) + 1
    return {
        "busy": busy,
        "first": first,
        "second": second,
        "kept": rng.binomial(second, 0.98) / second,
        "lost": rng.binomial(first, 0.002) / first,
        "noise": rng.normal(20, 3, 2000),
    }


def test_the_simulated_network_is_described_as_it_was_made():
    batch = simulate(12, 3, start=datetime(2026, 3, 2))
    inferred = catalogue({name: batch[name].to_numpy() for name in kpi_names(batch)})
    for made in KPIS:
        kpi = inferred[made.name]
        assert (kpi.name, kpi.bad, kpi.topic) == (made.name, made.bad, made.topic)
        if made.kind in (Kind.RATE, Kind.AVAILABILITY) and made.topic is not Topic.RADIO:
            assert (kpi.kind, kpi.full_scale, kpi.denominator) == (made.kind, made.full_scale, made.denominator)


@pytest.mark.parametrize("scale", [1, 100])
def test_fractions_and_percentages_are_alike(counters, scale):
    kpis = catalogue({"success_rate": counters["kept"] * scale, "drop_rate": counters["lost"] * scale})
    assert [kpi.full_scale for kpi in kpis.values()] == [scale, scale]
    assert [kpi.least_change / scale for kpi in kpis.values()] == pytest.approx([0.002, 0.0005])
    assert [kpi.bad for kpi in kpis.values()] == [Direction.DOWN, Direction.UP]


@pytest.mark.parametrize("scale", [1, 100])
def test_a_success_rate_may_pass_its_full_scale(counters, scale):
    rate = np.append(counters["kept"], [1.02] * 200 + [3]) * scale
    assert catalogue({"ho_success_rate": rate})["ho_success_rate"].full_scale == scale


@pytest.mark.parametrize(("scale", "decimals"), [(100, 2), (100, 9), (1, 4)])
def test_whole_products_give_a_nameless_rate_its_denominator(counters, scale, decimals):
    rates = {"c": (counters["kept"] * scale).round(decimals), "d": (counters["lost"] * scale).round(decimals)}
    kpis = catalogue({"a": counters["first"], "b": counters["second"], **rates})
    assert [(kpis[name].kind, kpis[name].denominator, kpis[name].full_scale) for name in rates] == [
        (Kind.RATE, "b", scale),
        (Kind.RATE, "a", scale),
    ]
    assert {kpi.bad for kpi in kpis.values()} == {Direction.BOTH}


def test_denominators_by_name_and_by_stand_in(counters):
    rate = 99 + counters["noise"] / 100
    columns = {"切换请求次数": counters["second"], "L.RRC.ConnReq.Att": counters["first"], "users": counters["busy"]}
    kpis = catalogue(columns | {"HOSR": rate, "RRC Setup SR": rate})
    assert (kpis["HOSR"].denominator, kpis["RRC Setup SR"].denominator) == ("切换请求次数", "L.RRC.ConnReq.Att")
    assert catalogue({"users": counters["busy"], "HOSR": rate})["HOSR"].denominator == "users"
    assert catalogue({"HOSR": rate})["HOSR"].denominator is None


def test_values_alone(counters):
    busy, noise = counters["busy"], counters["noise"]
    kpis = catalogue({"a": busy * noise, "b": counters["first"], "c": busy * 1e9, "d": noise, "e": noise - 135})
    assert [kpi.topic for kpi in kpis.values()] == ["traffic", "attempts", "traffic", "other", "radio"]
    assert kpis["e"].least_change == 0.5
    assert {kpi.bad for kpi in kpis.values()} == {Direction.BOTH}


@pytest.mark.parametrize(
    ("name", "values", "full_scale"),
    [
        ("availability", [100, 100, 100, 40], 100),
        ("availability", [1, 1, 1, 0.4], 1),
        ("L.Cell.Avail.Dur", [900, 900, 900, 10], 900),
        ("SAMPLES_CELL_AVAIL", [90, 90, 90, 3], 90),
        ("pmCellDowntimeAuto", [0, 0, 0, 0], 900),
        ("pmCellDowntimeAuto", [0, 0, 0, 1], 900),
        ("downtime_min", [0, 0, 0, 4], 15),
        ("Unavailability (%)", [0, 0, 0, 0.4], 100),
        ("ESMode1", [0, 0, 0.5, 1], 1),
    ],
)
def test_full_scale_of_service(name, values, full_scale):
    assert catalogue({name: values})[name].full_scale == full_scale


def test_a_sleep_that_never_stops_excuses_nothing(counters):
    assert catalogue({"micro_sleep_time": counters["noise"]})["micro_sleep_time"].kind is Kind.GAUGE


def test_corrections_carry_over_to_what_is_inferred(counters):
    columns = {"x": 90 + counters["noise"] / 10, "y": counters["noise"], "z": np.zeros(2000), "n": counters["first"]}
    given = {"x": {"kind": "rate", "bad": "down"}, "y": {"bad": "up", "least_change": 3}, "z": {"kind": "downtime"}}
    kpis = catalogue(columns, corrections=given | {"n": {"topic": "attempts"}})
    assert (kpis["x"].full_scale, kpis["x"].least_change, kpis["x"].denominator) == (100, 0.2, "n")
    assert (kpis["y"].kind, kpis["y"].bad, kpis["y"].least_change) == (Kind.GAUGE, Direction.UP, 3)
    assert (kpis["z"].bad, kpis["z"].full_scale) == (Direction.UP, 900)


def test_success_counters_pair_with_their_own_attempts(counters):
    first, second = counters["first"], counters["second"]
    columns = {"pmRrcConnEstabAtt": first, "pmRrcConnEstabSucc": first - 1, "L.E-RAB.AttEst": second}
    columns |= {"L.E-RAB.SuccEst": second, "ho_att": second, "ho_succ": second, "ho_success_rate": counters["kept"]}
    columns |= {"paging_att": second, "paging_succ": first}
    assert success_counters(list(columns), np.column_stack(list(columns.values()))) == [
        ("pmRrcConnEstabSucc", "pmRrcConnEstabAtt"),
        ("L.E-RAB.SuccEst", "L.E-RAB.AttEst"),
    ]


def test_a_few_of_many_counters_cover_every_side(counters):
    columns = {f"pmPdcpVolDlDrbQci{i}": counters["busy"] * i for i in range(50)}
    columns |= {f"pmCounter{i}": counters["noise"] for i in range(50)}
    wanted = {
        "pmCellDowntimeAuto": np.zeros(2000),
        "pmPdcpVolDlDrb": counters["busy"],
        "pmActiveUeDlSum": counters["busy"],
    }
    columns |= wanted | {
        "ho_success_rate": counters["kept"],
        "pmHoExeAtt": counters["second"],
        "pmAtt": counters["first"],
    }
    chosen = most_useful(list(columns), np.column_stack(list(columns.values())), 7, {"pmCounter7"})
    assert set(chosen) == {*wanted, "ho_success_rate", "pmHoExeAtt", "pmAtt", "pmCounter7"}


@given(st.data())
def test_any_names_and_values_give_a_usable_catalogue(data):
    known = st.sampled_from([name for names in NAMES.values() for name in names.split("; ")])
    names = data.draw(st.lists(known | st.text(max_size=12), max_size=8, unique=True))
    values = data.draw(arrays(np.float32, (data.draw(st.integers(0, 40)), len(names))))
    kpis = infer_catalogue(names, values, 900)
    assert [kpi.name for kpi in kpis] == names
    for kpi in kpis:
        assert 0 < kpi.least_change < np.inf
        assert kpi.denominator in {None, *names} - {kpi.name}
        if kpi.kind not in (Kind.COUNT, Kind.VOLUME, Kind.GAUGE):
            assert kpi.full_scale > 0


def public_catalogue(name, encoding="utf-8"):
    table = pl.read_csv(public_data(name).read_text(encoding).encode(), infer_schema_length=None)
    return catalogue(table.select(pl.selectors.numeric()).to_dict(), 3600)


def test_real_lte_cells():
    kpis = public_catalogue("lte-29cells/history.csv")
    assert {name: (kpi.denominator, kpi.full_scale) for name, kpi in kpis.items() if kpi.kind is Kind.RATE} == {
        "rrc_success_rate": ("rrc_attempts", 100),
        "erab_success_rate": ("erab_attempts", 100),
        "erab_drop_rate": ("erab_attempts", 100),
        "ho_success_rate": ("ho_attempts", 100),
    }


def test_real_energy_saving_modes():
    load, *modes = public_catalogue("itu-5g/CLdata.csv").values()
    assert load.topic is Topic.LOAD
    assert [(mode.kind, mode.full_scale) for mode in modes] == [(Kind.PLANNED_DOWNTIME, 1)] * 6


def test_real_chinese_names():
    topics = [kpi.topic for kpi in public_catalogue("one-cell-gbk.csv", "gbk").values()]
    assert topics == ["load"] * 3 + ["users"] * 4 + ["attempts"] * 2 + ["traffic"] * 2
