"""Invented labelled tables, and waiting for classifier jobs."""

import numpy as np
import polars as pl

from tests.support.servers import wait_for

CAUSES = ("interference", "power", "transport")


def incidents_table(rows=45, seed=0, causes=CAUSES):
    """Each cause moves its own KPI. Ids, times, text and gaps are there as in a real table."""
    random = np.random.default_rng(seed)
    codes = np.arange(rows) % len(causes)
    values = random.normal(size=(rows, 3)) - 9 * np.eye(3)[codes]
    return pl.DataFrame(
        {
            "id": [f"incident-{seed}-{row}" for row in range(rows)],
            "started_at": [f"2026-03-{1 + row % 28:02}T10:00:00+01:00" for row in range(rows)],
            "severity": random.choice(["warning", "critical"], rows),
            **dict(zip(("cqi", "availability", "throughput"), values.T, strict=True)),
            "impact": [None if row % 7 == 0 else random.random() for row in range(rows)],
            "cause": np.array(causes)[codes],
        }
    )


def finished(library, name):
    return wait_for(lambda: not (status := library.status(name)).job.unfinished and status, f"the job of {name}", 240)
