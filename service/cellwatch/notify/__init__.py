"""Telling receivers about incidents: one delivery loop, and an adapter for each kind of receiver."""
