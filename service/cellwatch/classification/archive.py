"""A trained classifier as one file, so that its description and its estimator are always replaced together."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cellwatch.classification.descriptions import FORMAT, Classifier
from cellwatch.errors import CellwatchError
from cellwatch.store.files import check_format

# All that a file may name beyond skops's own list of NumPy and scikit-learn types.
_TRUSTED = [
    "cellwatch_models.classifiers.boost.WeightClusterBoost",
    "cellwatch_models.classifiers.flows.MixtureFlowClassifier",
    "cellwatch_models.classifiers.forest.WeightedRandomForest",
    "cellwatch_models.classifiers.svm.HuffmanSVM",
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
]


class UnreadableClassifierError(CellwatchError):
    """A stored classifier cannot be used, and must be trained again."""


def scikit_learn_series() -> str:
    return ".".join(version("scikit-learn").split(".")[:2])


def pack(classifier: Classifier, estimator: Any) -> bytes:
    import skops.io

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("classifier.json", json.dumps({"format": FORMAT, **classifier.model_dump(mode="json")}))
        archive.writestr("estimator.skops", skops.io.dumps(estimator))
    return packed.getvalue()


def read_description(path: Path) -> Classifier:
    """Quick, and without scikit-learn."""
    with _opened(path) as (_, classifier):
        return classifier


def read_estimator(path: Path) -> tuple[Classifier, Any]:
    import skops.io

    with _opened(path) as (archive, classifier):
        # scikit-learn does not promise that an estimator saved by one release gives right answers in another.
        if classifier.scikit_learn != scikit_learn_series():
            raise UnreadableClassifierError(
                f"The classifier {path.parent.name!r} was trained with scikit-learn {classifier.scikit_learn}, "
                f"and this is {scikit_learn_series()}. Train it again."
            )
        return classifier, skops.io.loads(archive.read("estimator.skops"), trusted=_TRUSTED)


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise UnreadableClassifierError(
            f"The stored classifier {name!r} is damaged or was not written by cellwatch ({type(error).__name__}). "
            "Train it again."
        ) from error


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, Classifier]]:
    with reporting_damage(path.parent.name), zipfile.ZipFile(path) as archive:
        stored = json.loads(archive.read("classifier.json"))
        check_format(f"The classifier {path.parent.name!r}", stored["format"], FORMAT)
        yield archive, Classifier.model_validate(stored)
