"""From findings to incidents. Pure: no I/O, and time is an argument."""
