"""Checking a parameter that names one of a few variants."""

from collections.abc import Collection


def check_choice(value: object, name: str, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise ValueError(f"Expected {name} to be one of {', '.join(choices)}, got {value!r}.")
