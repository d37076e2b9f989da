"""One round of scheduled training: fit a candidate on stored history, try it, and promote it if it passes."""

from collections.abc import Sequence

from cellwatch.config.settings import Settings
from cellwatch.maintenance import Window
from cellwatch.store.registry import Activation, Registry
from cellwatch.training.choices import with_choices
from cellwatch.training.fit import fit_spool
from cellwatch.training.gate import DAY, trial_cells, try_candidate
from cellwatch.training.sources import Source
from cellwatch.training.spool import spool_on_disk
from cellwatch.training.status import Result


def train_candidate(
    settings: Settings, windows: Sequence[Window], last: int, replacing: Activation | None
) -> tuple[Result, str, str | None]:
    """The result, the reason and the new version. `last` is the history's last period."""
    registry = Registry(settings.data)
    active = registry.load_active_if_intact()
    settings = with_choices(settings, active.choices) if active else settings
    source = Source(settings, windows, active)
    held_out = last + (active.period if active else 1) - DAY
    with spool_on_disk(settings.data) as spool:
        intake = source.spool_history(spool, held_out if active else last + 1)
        candidate = fit_spool(spool, settings, intake.conventions, previous=active)

    reason = f"Trained on {candidate.records:,} stored records, with no active model to compare."
    if active:
        inputs = sorted(
            {name for model in (candidate, active) for group in model.groups.values() for name in group.inputs}
        )
        records = source.read_history(held_out - DAY, last + 1, trial_cells(candidate, active), inputs)
        if not (records["timestamp"] >= held_out).any():
            return "rejected", "The latest day is all maintenance, holiday or fault, so nothing could be tried.", None
        trial = try_candidate(candidate, active, records, held_out, settings)
        reason = str(trial)
        if not trial.passed:
            return "rejected", reason, None

    version = registry.save(candidate).version
    promoted = registry.promote(version, replacing)
    registry.prune(settings.training.keep_versions)
    if not promoted:
        return "superseded", "A model was activated during training, so the candidate was only saved.", version
    return "promoted", reason, version
