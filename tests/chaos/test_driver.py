"""A short run of the chaos driver with every kind of fault, and proof that its checks can fail."""

import random
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from benchmarks.chaos.checks import CHECKS, harm
from benchmarks.chaos.faults import FAULTS, schedule
from benchmarks.chaos.run import MANY_PROCESSES, NoRecoveryError, under_load
from tests.support.fleet import EVERY_ROLE

BY_NAME = {fault.name: fault for fault in FAULTS}
NO_HARM = {check.__name__: 0 for check in CHECKS}
# Several at once, to save time.
ON_REDIS = [
    ["frozen: worker", "frozen: api", "receiver hangs"],
    ["kill -9: worker", "kill -9: api", "kill -9: notifier", "kill -9: trainer", "Redis restarted"],
    ["frozen: notifier", "Redis unreachable"],
    ["full disk"],
    ["SIGTERM", "corrupt model file", "Redis at maxmemory"],
]


def strike(run, rounds):
    for names in rounds:
        run.strike([BY_NAME[name] for name in names], briefly=True)


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    with under_load("redis", MANY_PROCESSES, tmp_path_factory.mktemp("chaos"), seed=1) as run:
        strike(run, ON_REDIS)
        assert run.feed.retries
        return run.finish()


def test_six_processes_on_redis_come_through_every_fault(evidence):
    assert {name for names in ON_REDIS for name in names} == BY_NAME.keys()
    assert harm(evidence) == NO_HARM
    assert len(evidence.incidents) > 3
    assert evidence.due > 3


def test_one_process_on_sqlite_comes_through_but_for_a_fault_that_never_ends(tmp_path):
    with under_load("sqlite", [EVERY_ROLE], tmp_path, seed=2) as run:
        strike(run, [["full disk"], ["corrupt model file", "receiver hangs"], ["SIGTERM"]])

        patience, run.patience = run.patience, 1
        with BY_NAME["frozen: worker"].inject(run), pytest.raises(NoRecoveryError):
            run.until(lambda: run.fleet.is_ready(run.fleet.members[0]), "an answer")
        run.patience = patience
        run.recover()
        assert harm(run.finish()) == NO_HARM


def nudged(frame, column):
    return frame.with_columns(pl.when(pl.int_range(pl.len()) == 5).then(pl.col(column) + 1).otherwise(column))


@pytest.mark.parametrize(
    ("check", "field", "spoil"),
    [
        ("records_lost", "history", lambda history: history[1:]),
        ("records_lost", "history", lambda history: nudged(history, "users")),
        ("scores_changed", "scores", lambda scores: nudged(scores, "score")),
        ("incidents_changed", "incidents", lambda incidents: incidents[1:]),
        ("incidents_changed", "incidents", lambda each: [each[0].model_copy(update={"cells": []}), *each[1:]]),
        ("notifications_lost", "delivered", lambda delivered: [one for one in delivered if one != delivered[0]]),
        ("receiver_misled", "delivered", lambda delivered: [*delivered, ("new", "opened", "unknown")]),
        ("false_pages", "paged_in_error", lambda _: 1),
        ("unclean_stops", "exit_codes", lambda codes: [*codes, -15]),
    ],
)
def test_each_check_can_fail(evidence, check, field, spoil):
    assert harm(replace(evidence, **{field: spoil(getattr(evidence, field))}))[check]


def test_a_seed_fixes_a_schedule_with_every_kind_equally_often():
    rounds = schedule("redis", 3 * len(FAULTS), random.Random(7))
    assert rounds == schedule("redis", 3 * len(FAULTS), random.Random(7))
    assert Counter(fault.name for faults in rounds for fault in faults) == dict.fromkeys(BY_NAME, 3)
