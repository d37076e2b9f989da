"""Learns profiles from history, on whole arrays."""
