"""From records to scores. Pure: no I/O, and time is an argument."""
