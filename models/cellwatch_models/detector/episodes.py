"""Episodes: a cell's run from a row at warning or above until it has been quiet for a while."""

QUIET_PERIODS = 3
