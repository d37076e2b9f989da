"""The detector's learned parts as named arrays, and back."""

from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

from cellwatch_models.detector.compiling import plain
from cellwatch_models.mixture import Mixture, mixture_from_arrays

Part = TypeVar("Part")
Arrays = dict[str, NDArray[Any]]


def flatten(part: object, name: str) -> Arrays:
    """A part is an array, a number, a mixture, or a dataclass or named tuple of parts."""
    if isinstance(part, np.ndarray | int | float):
        return {name: np.asarray(part)}
    if isinstance(part, Mixture):
        return {f"{name}.{key}": array for key, array in part.to_arrays().items()}
    children = (flatten(getattr(part, field), f"{name}.{field}") for field in get_type_hints(type(part)))
    return {key: array for child in children for key, array in child.items()}


def rebuild(kind: type[Part], arrays: Arrays, name: str) -> Part:
    part: Any
    if name in arrays:
        part = plain(arrays[name], arrays[name].dtype) if arrays[name].ndim else arrays[name].item()
    elif kind is Mixture:
        part = mixture_from_arrays({key[len(name) + 1 :]: a for key, a in arrays.items() if key.startswith(f"{name}.")})
    elif fields := get_type_hints(kind) if isinstance(kind, type) else None:
        part = kind(**{field: rebuild(hint, arrays, f"{name}.{field}") for field, hint in fields.items()})
    else:
        raise ValueError(f"Expected the array {name} in the saved detector. It is damaged: train again.")
    return part  # type: ignore[no-any-return]
