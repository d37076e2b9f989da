"""How long whole commands take, on simulated data and on ten times as much: `python -m benchmarks.waits`."""

import tempfile
import time
from pathlib import Path

from tests.support.service import cellwatch, serving

SHAPES = {
    "30 cells, 14 days": (30, 14),
    "300 cells, 14 days": (300, 14),
    "1 cell, 110 days": (1, 110),
    "1 cell, 3 years": (1, 1100),
}


def seconds(*arguments):
    start = time.perf_counter()
    cellwatch(*arguments)
    return time.perf_counter() - start


def commands(folder, cells, days):
    file, data = folder / f"{cells}x{days}.csv", ("--data", folder / f"{cells}x{days}")
    return {
        "simulate": seconds("simulate", "--cells", cells, "--days", days, "--start", "2023-03-06", "--out", file),
        "convert": seconds("convert", file, "--out", folder / "converted.csv"),
        "train": seconds("train", file, *data),
        "score": seconds("score", file, "--out", folder / "scores.csv", *data),
        "analyze": seconds("analyze", file, "--out", folder / "report.html"),
        "evaluate": seconds("evaluate", file),
    }


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"{'seconds':<20}", *(f"{command:>9}" for command in commands(folder, 6, 8)))  # Also fills Numba's cache.
        for shape, size in SHAPES.items():
            print(f"{shape:<20}", *(f"{taken:>9.1f}" for taken in commands(folder, *size).values()), flush=True)
        print(f"--help: {min(seconds('--help') for _ in range(3)):.2f} s")
        start = time.perf_counter()
        with serving(folder / "300x14") as service:
            service.status()
            print(f"serve, until it answers: {time.perf_counter() - start:.2f} s")
            print(f"incidents list: {seconds('incidents', 'list', '--url', service.url):.2f} s")


if __name__ == "__main__":
    main()
