"""What a KPI's name says: plain English, 3GPP (TS 32.425, TS 28.552), Huawei, Ericsson, Nokia, ZTE and Chinese."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache


class Meaning(Enum):
    PLANNED_DOWNTIME = auto()
    DOWNTIME = auto()
    AVAILABILITY = auto()
    SUCCESS_RATE = auto()
    FAILURE_RATE = auto()
    ATTEMPTS = auto()
    SUCCESSES = auto()
    FAILURES = auto()
    USERS = auto()
    TRAFFIC = auto()
    LOAD = auto()
    THROUGHPUT = auto()
    CELL_THROUGHPUT = auto()
    QUALITY = auto()
    INTERFERENCE = auto()
    RADIO_ERRORS = auto()
    RADIO = auto()
    DELAY = auto()
    DETAIL = auto()
    """A variance, a sample count or the like: about a measure, and not the measure itself."""
    UNKNOWN = auto()


# Chinese terms become the English words that the rules look for. A longer term is tried before a shorter one.
_CHINESE = {
    "节能": "energy saving", "休眠": "sleep", "关断": "shutdown", "人工": "manual", "闭塞": "locked",
    "退服": "downtime", "不可用": "unavailable", "可用率": "availability", "完好率": "availability",
    "可用": "available", "在服": "uptime", "时长": "duration", "小区": "cell", "成功": "success",
    "接通": "success", "接入性": "accessibility", "失败": "fail", "掉线": "drop", "掉话": "drop", "异常": "abnormal",
    "拥塞": "congestion", "拒绝": "reject", "丢包": "loss", "弃包": "discard", "误块率": "bler", "重传": "retx",
    "请求": "request", "尝试": "attempt", "次数": "count", "利用率": "utilisation", "占用": "used", "负荷": "load",
    "用户": "user", "连接最大数": "max users", "连接平均数": "mean users", "连接数": "users", "流量": "traffic",
    "字节": "bytes", "话务量": "erlang", "业务量": "traffic", "吞吐量": "volume", "吞吐率": "throughput",
    "速率": "throughput", "干扰": "interference", "噪声": "noise", "底噪": "noise", "时延": "delay",
    "切换": "handover", "重建": "reestab", "建立": "setup", "释放": "release", "寻呼": "paging",
    "随机接入": "rach", "上行": "ul", "下行": "dl", "同频": "intra", "异频": "inter", "平均": "mean", "最大": "max",
    "占比": "ratio", "比例": "ratio", "率": "rate", "分钟": "minutes", "毫秒": "ms", "秒": "seconds",
}  # fmt: skip
_CHINESE_TERM = re.compile("|".join(sorted(_CHINESE, key=len, reverse=True)))
_ACRONYM = re.compile(
    r"(?i:e[-_ ]rab)|VoLTE|VoNR|dBm|dB(?![a-z])|QoS|[eg]N(?:ode)?B|(?:PRB|UE|RB)s(?![a-z])|[KMGT]Bytes?"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|%|[^\W\dA-Za-z_]+")

_RATE = r"rate|ratio|%|pct|perc|percent\w*|share|fraction|prob|probability|r$"
_SUCCESS = r"succ\w*|suc|comp|completed?|completions?"
_FAILURE = (
    r"fail\w*|drop\w*|abnorm\w*|rej|reject\w*|block\w*|cong|congest\w*|loss|lost|discard\w*|disc|err|errors?"
    r"|timeouts?|rlf|denied|unsucc\w*|rel act"
)
_OUT_OF_SERVICE = r"down ?time|unavail\w*|outage|out of service|oos|(?:not|non|un) avail\w*"
_RESOURCE = r"prbs?|rbs?|cces?|pdcch|cpu|channels?|tch|sdcch|memory|power|codes?"
_PER_SECOND = r"[kmg]?bps|[kmg]?bits? (?:per )?s|[kmg]b s"
_THROUGHPUT = rf"throughput|thr?pt?|thrput|tput|thru|speed|(?:bit|data) ?rate|{_PER_SECOND}"
_VOLUME = r"vol|volume|[kmgt]?bytes?|bits|octets?|[kmgt]b|[kmg]bits?|payload|erl|erlangs?|packets?|pkts?"

# The first rule to fit wins. A rule fits when each of its patterns matches whole words; "!" turns one round.
_RULES: tuple[tuple[Meaning, *tuple[str, ...]], ...] = (
    (Meaning.DETAIL, r"var|variance|std|stddev|stdev|samp|distr|bin|denom"),
    (Meaning.AVAILABILITY, r"availability", r"!non|not?|un"),
    (Meaning.PLANNED_DOWNTIME, r"es ?mode|energy ?saving|power ?saving|sleep|shutdown|dormant|dormancy|locked"),
    (Meaning.PLANNED_DOWNTIME, _OUT_OF_SERVICE, r"man|manual\w*|plan|planned|admin\w*|maintenance|es|lock"),
    (Meaning.DOWNTIME, _OUT_OF_SERVICE),
    (Meaning.AVAILABILITY, r"avail\w*|up ?time|in service", f"!{_RESOURCE}"),
    (Meaning.DETAIL, r"avail\w*"),
    (Meaning.DELAY, r"latency|lat|delay|rtt|jitter|(?:setup|estab) time"),
    (Meaning.RADIO_ERRORS, r"[ir]?bler|ber|fer|retx|retrans\w*|nack|block error", f"!{_VOLUME}|count|num"),
    (Meaning.LOAD, r"resource blocks?", r"!interference|noise"),
    (Meaning.FAILURE_RATE, r"[cs]?dcr|cdr|dr|plr"),
    (Meaning.FAILURE_RATE, _FAILURE, _RATE),
    (Meaning.SUCCESS_RATE, r"(?:\w*s|ho|rrc|erab|rab|rach)?sr|accessibility|retainability"),
    (Meaning.SUCCESS_RATE, _SUCCESS, _RATE),
    (Meaning.FAILURES, _FAILURE),
    (Meaning.SUCCESSES, _SUCCESS),
    (Meaning.ATTEMPTS, r"att|atts|attempt\w*|req|requests?"),
    (Meaning.INTERFERENCE, r"rssi|rtwp|interf|interference|noise|iot|ni"),
    (Meaning.QUALITY, r"\w*cqi|sinr|snr|rsrp|rsrq|rscp|ec ?[ni]o|mcs|spectral efficiency|mos|rank"),
    (Meaning.RADIO, r"ta|timing advance|path ?loss|headroom|phr|dbm?|vswr"),
    (Meaning.DETAIL, _THROUGHPUT, r"time"),
    (Meaning.TRAFFIC, _VOLUME, f"!{_PER_SECOND}|rate|ratio|%|throughput"),
    (Meaning.CELL_THROUGHPUT, _THROUGHPUT, r"cell|total|aggregate|sdu bitrate", r"!users?|ue"),
    (Meaning.THROUGHPUT, _THROUGHPUT),
    (Meaning.LOAD, r"load|util\w*|usage|occupancy|prbs?|rbs?|cces?"),
    (
        Meaning.USERS,
        r"users?|ues?|subscribers?|subs|rnti|connections|conn\w* (?:mean|max|avg|lev)",
        f"!{_RATE}|rel|time",
    ),
    (Meaning.TRAFFIC, r"traffic|internet|sms|calls?|data|^(?:down|up|dl|ul|downlink|uplink)$", f"!{_RATE}"),
    (Meaning.ATTEMPTS, r"handovers?|ho|paging|preambles?|sessions|setups|releases?|rel", f"!{_RATE}|time"),
)

_PROCEDURES = {
    "rrc": r"rrc",
    "bearer": r"erab|rab|drb|bearers?|eps|qos flow|qf|pdu",
    "handover": r"ho|hosr|handovers?|mobility",
    "random access": r"rach|ra|prach|preambles?|random access",
    "core": r"s 1|ng|ngap|ue ?cntx|context",
    "call": r"calls?|cssr|tch",
    "voice": r"volte|vonr|voice",
    "paging": r"paging|pag",
    "reestablishment": r"re ?est\w*",
}
_OUTCOME = re.compile(rf"{_RATE}|{_SUCCESS}|{_FAILURE}|sr|att|atts|attempt\w*|req|requests?|count|num|nbr|total")


@dataclass(frozen=True)
class Name:
    words: str
    """In lower case and English, with one space between them."""

    def says(self, pattern: str) -> bool:
        wanted = not pattern.startswith("!")
        return (re.search(rf"(?<!\S)(?:{pattern.removeprefix('!')})(?!\S)", self.words) is not None) == wanted

    @cached_property
    def meaning(self) -> Meaning:
        return next((meaning for meaning, *patterns in _RULES if all(map(self.says, patterns))), Meaning.UNKNOWN)

    @cached_property
    def procedures(self) -> frozenset[str]:
        """The signalling procedures that it is about."""
        return frozenset(procedure for procedure, pattern in _PROCEDURES.items() if self.says(pattern))

    @cached_property
    def subject(self) -> frozenset[str]:
        """The words that a procedure's attempts, successes, failures and rate have in common."""
        return frozenset(word for word in self.words.split() if not _OUTCOME.fullmatch(word))

    @property
    def is_percentage(self) -> bool:
        return self.says(r"%|pct|perc|percent\w*")

    @property
    def is_share(self) -> bool:
        return self.says(rf"{_RATE}|util\w*|usage|occupancy|load|\w*availability")


@lru_cache(maxsize=16_384)
def read_name(name: str) -> Name:
    text = _CHINESE_TERM.sub(lambda term: f" {_CHINESE[term[0]]} ", unicodedata.normalize("NFKC", name))
    text = _ACRONYM.sub(lambda acronym: f" {re.sub('[-_ ]', '', acronym[0]).lower()} ", text)
    return Name(" ".join(_WORD.findall(text)).lower())
