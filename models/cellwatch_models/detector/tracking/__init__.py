"""Follows records against their profiles, one at a time. `track` is compiled, and the other modules are its steps."""
