"""The background work of a process, by role."""

import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from cellwatch.config.settings import Role
from cellwatch.errors import UnavailableError
from cellwatch.notify.notifier import Notifier
from cellwatch.operations.deployment import Deployment
from cellwatch.operations.upkeep import Upkeep
from cellwatch.pipeline import correlate
from cellwatch.pipeline.progress import progress
from cellwatch.pipeline.score import ScoreStage
from cellwatch.serve.duty import Duty, Periodic, Stage
from cellwatch.serve.leases import Leases, MakeStage

_BEAT_SECONDS = 0.5
_UPKEEP_SECONDS = 30.0
_TRAINER_SECONDS = 5.0
_DRAIN_SECONDS = 5.0
_STOP_SECONDS = 20.0


class Roles:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        settings, store = deployment.settings, deployment.store
        shards: dict[str, MakeStage] = {}
        singles: dict[str, MakeStage] = {}
        if Role.WORKER in settings.role:
            shards = {f"shard-{shard}": partial(self._scorer, shard) for shard in range(len(store.shards))}
            singles[correlate.READER] = lambda _: correlate.CorrelateStage(settings, store, deployment.inventory)
            singles["upkeep"] = self._upkeep
        if Role.TRAINER in settings.role:
            singles["trainer"] = self._trainer
        self._leases = Leases(store.control, shards, singles)
        self._notifier = Notifier(settings, store) if Role.NOTIFIER in settings.role else None
        self._duties: list[Duty] = []

    def start(self) -> None:
        self._duties.append(Duty("leases", lambda stopping: Periodic(self._leases.beat, _BEAT_SECONDS, stopping)))
        if notifier := self._notifier:
            self._duties.append(
                Duty("notifier", lambda stopping: Periodic(lambda: notifier.run(stopping), 0, stopping))
            )

    def failing(self) -> list[str]:
        return [duty.name for duty in self._duties if duty.is_failing] + self._leases.failing()

    def stop(self) -> None:
        """Finish what this process has accepted, if that is quick, and leave checkpoints and free leases."""
        if {Role.API, Role.WORKER} <= set(self._deployment.settings.role):
            deadline = time.monotonic() + _DRAIN_SECONDS
            with suppress(UnavailableError):
                while progress(self._deployment.store).backlog and time.monotonic() < deadline:
                    time.sleep(0.05)
        for duty in self._duties:
            duty.stop()
        for duty in self._duties:
            duty.join(_STOP_SECONDS)
        self._leases.close(_STOP_SECONDS)

    def _scorer(self, shard: int, _: threading.Event) -> Stage:
        return ScoreStage(self._deployment.settings, self._deployment.store, shard)

    def _upkeep(self, stopping: threading.Event) -> Stage:
        upkeep = Upkeep(self._deployment)
        return Periodic(lambda: upkeep.step(lambda: not stopping.is_set()), _UPKEEP_SECONDS, stopping)

    def _trainer(self, stopping: threading.Event) -> Stage:
        from cellwatch.training.schedule import TrainerRole

        trainer = TrainerRole(self._deployment.settings, self._deployment.store)
        return Periodic(lambda: trainer.step(datetime.now(UTC)), _TRAINER_SECONDS, stopping, trainer.close)
