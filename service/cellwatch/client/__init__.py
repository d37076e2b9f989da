"""Talking to a running service: sending files, following a folder, and the calls of the operator commands."""
