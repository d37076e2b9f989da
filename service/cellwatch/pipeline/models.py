"""Loading the model that a log entry names."""

import logging

from cellwatch.errors import CellwatchError, UnavailableError
from cellwatch.scoring.model import Model
from cellwatch.store.registry import Registry

logger = logging.getLogger(__name__)


def load_or_nearest(registry: Registry, version: str) -> Model:
    """That version, or if it cannot be read, the active one or one that was active before."""
    try:
        return registry.load(version)
    except CellwatchError as error:
        activation = registry.activation()
        for other in (activation.version, *activation.earlier) if activation else ():
            try:
                model = registry.load(other)
            except CellwatchError:
                continue
            logger.error("Using another model", extra={"wanted": version, "model": other, "error": str(error)})
            return model
        raise UnavailableError(str(error)) from error
