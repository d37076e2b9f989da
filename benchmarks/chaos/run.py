"""One run: a fleet under load, struck round after round, that must recover from each round by itself."""

import random
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import polars as pl

from benchmarks.chaos.checks import Evidence, held_open
from benchmarks.chaos.disk import disk_at
from benchmarks.chaos.feed import Feed
from cellwatch.config.settings import Settings
from cellwatch.errors import UnavailableError
from cellwatch.incidents.incident import Resolution
from cellwatch.pipeline.entries import OUTBOX
from cellwatch.pipeline.replay import replay
from cellwatch.store.history import History
from cellwatch.store.incidents import all_incidents
from tests.support.fleet import fleet_on
from tests.support.network import install_model, model
from tests.support.receivers import recording_webhook

MANY_PROCESSES = ("api", "api", "worker", "worker", "notifier", "notifier,trainer")
_SETTINGS = {
    # Old data pages only once its clock has stood still, and this feed never stands still.
    "CELLWATCH_INCIDENTS__HOLD_SECONDS": "0",
    "CELLWATCH_NOTIFY__TIMEOUT_SECONDS": "1.5",
    "CELLWATCH_STORAGE__HISTORY_DAYS": "3650",
}


class NoRecoveryError(Exception):
    pass


class Run:
    def __init__(self, fleet, feed, hook, disk, seed):
        self.fleet, self.feed, self.hook, self.disk = fleet, feed, hook, disk
        self.chance = random.Random(seed)
        self.patience = 120
        self.exit_codes = []
        self.holders, self.is_alone = {}, True

    def strike(self, faults, *, briefly=False):
        """Returns the seconds from the faults' end until all was well."""
        self.is_alone = len(faults) == 1
        self.feed.resume()
        time.sleep(self.chance.uniform(0.2, 0.6))
        with ExitStack() as stack:
            for fault in faults:
                stack.enter_context(fault.inject(self))
            time.sleep(max(fault.seconds[0] if briefly else self.chance.uniform(*fault.seconds) for fault in faults))
        ended = time.monotonic()
        self.recover()
        return time.monotonic() - ended

    def recover(self):
        accepted = len(self.feed.accepted)
        self.feed.resume()
        self.until(lambda: len(self.feed.accepted) > accepted, "records to be accepted")
        self.until(lambda: all(map(self.fleet.is_ready, self.fleet.members)), "every process to be ready")
        self.feed.pause()
        self.until(lambda: self.feed.is_paused and self.fleet.get("/v1/status")["backlog"] == 0, "an empty backlog")
        self.until(self._is_receiver_up_to_date, "the receiver to hear of every incident")
        self.until(self._is_all_work_held, "every lease to have a holder")

    def until(self, condition, what):
        """Meanwhile it starts any process that has ended, as systemd or Docker would, and does nothing else."""
        deadline = time.monotonic() + self.patience
        while time.monotonic() < deadline:
            for member in self.fleet.members:
                if member.process.poll() is not None:
                    member.start()
            with suppress(httpx.HTTPError, UnavailableError):
                if condition():
                    return
            time.sleep(0.1)
        raise NoRecoveryError(f"Waited {self.patience} s for {what}. The logs are in {self.fleet.folder}")

    def finish(self):
        """Stop every process with SIGTERM, and collect what is left."""
        for member in self.fleet.members:
            member.process.terminate()
        self.exit_codes += [member.process.wait(60) for member in self.fleet.members]
        accepted, history, delivered = pl.concat(self.feed.accepted), History(self.fleet.data), self._delivered()
        with self.fleet.store() as store:
            every, due = list(all_incidents(store.control, tag="")), store.control.end(OUTBOX)
        mistakes = {i.id for i in every if i.resolution in (Resolution.WITHDRAWN, Resolution.RETIRED)}
        return Evidence(
            accepted=accepted,
            undisturbed=replay(model(), accepted, Settings()),
            history=history.read(),
            scores=history.read_scores(columns=["score"]),
            incidents=[incident for incident in every if not incident.is_superseded],
            due=due,
            delivered=delivered,
            paged_in_error=len(mistakes & {incident for _, _, incident in delivered}),
            exit_codes=self.exit_codes,
        )

    def _delivered(self):
        requests = [(request.headers["webhook-id"], request.json) for request in self.hook.requests]
        return [(message, body["event"], body["incident"]["id"]) for message, body in requests]

    def _is_receiver_up_to_date(self):
        opened = {incident["id"] for incident in self.fleet.get("/v1/incidents", state="open", limit=1000)["items"]}
        is_waiting = any(receiver["pending"] for receiver in self.fleet.get("/v1/status")["receivers"])
        return not is_waiting and held_open(self._delivered()) == opened

    def _is_all_work_held(self):
        self.holders = self.fleet.holders()
        shards = [f"shard-{shard}" for shard in range(Settings().storage.shards if self.fleet.redis else 1)]
        return self.holders.keys() >= {*shards, "correlate", "notify:webhook"}


@contextmanager
def under_load(store, processes, folder, seed, *, may_mount=True, redis_options=()):
    with disk_at(folder / "disk", may_mount=may_mount) as disk, recording_webhook() as hook:
        data, env = folder / "disk" / "data", _SETTINGS | {"CELLWATCH_WEBHOOK": hook.url}
        install_model(data)
        with fleet_on(store, folder, data=data, env=env, redis_options=redis_options) as fleet:
            fleet.add(*processes)
            with Feed([member.url for member in fleet.having("api")], seed).running() as feed:
                run = Run(fleet, feed, hook, disk, seed)
                run.recover()
                yield run
