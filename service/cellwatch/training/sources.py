"""Files and stored history, fed piece by piece to a spool."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cellwatch.config.settings import Settings
from cellwatch.records.conventions import Conventions
from cellwatch.records.options import ReadOptions
from cellwatch.records.parsed import RowError
from cellwatch.records.reader import iter_files
from cellwatch.training.fit import load_inventory
from cellwatch.training.spool import Spool

_EXAMPLES = 3


@dataclass
class Intake:
    """An account of what was read."""

    conventions: Conventions = field(default_factory=Conventions)
    rows: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    examples: list[RowError] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)


def spool_files(
    files: Sequence[str], settings: Settings, spool: Spool, progress: Callable[[int], None] = lambda rows: None
) -> Intake:
    inventory, intake = load_inventory(settings), Intake()
    for piece in iter_files(files, ReadOptions.from_settings(settings)):
        spool.add(inventory.apply(piece.batch))
        intake.conventions = piece.conventions
        intake.rows += piece.batch.height
        intake.causes.update(piece.causes)
        intake.examples = [*intake.examples, *piece.errors][:_EXAMPLES]
        intake.notes |= dict.fromkeys(piece.notes)
        progress(intake.rows)
    return intake
