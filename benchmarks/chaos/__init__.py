"""Faults injected into real processes under load, and checks that they did no harm."""
