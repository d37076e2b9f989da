"""Every setting, as one tree of plain values. Only the command line loads it."""
