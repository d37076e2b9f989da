"""Synthetic networks, and labelled faults to plant in any network."""
