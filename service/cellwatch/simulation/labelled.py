"""A simulated network with faults, a few days at a time."""

from collections.abc import Iterator

from cellwatch.errors import LimitError
from cellwatch.records.batch import Batch
from cellwatch.simulation.counters import KPIS
from cellwatch.simulation.faults import Fault, plant
from cellwatch.simulation.network import DAY, Network

_PIECE_ROWS = 1_000_000
_MAX_DAILY_ROWS = 10_000_000


def faulty_pieces(network: Network, start: int, end: int, seed: int) -> Iterator[tuple[Batch, list[Fault]]]:
    """A fault lies inside one piece, so a piece is at least a day."""
    daily_rows = DAY // network.period * len(network.cells)
    if daily_rows > _MAX_DAILY_ROWS:
        raise LimitError(
            f"Faults can be planted in up to {_MAX_DAILY_ROWS:,} records a day, and this network has {daily_rows:,}. "
            "Use fewer cells or a longer period."
        )
    for number, piece in enumerate(network.pieces(start, end, rows=max(_PIECE_ROWS // daily_rows, 1) * daily_rows)):
        yield plant(piece, KPIS, network.period, seed=seed << 32 | number)
