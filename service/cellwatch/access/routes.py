"""The scope that each request needs. A route that is not named here needs the most."""

import re

from cellwatch.access.sessions import SIGN_IN, SIGN_OUT
from cellwatch.config.access import Scope

READING_METHODS = frozenset({"GET", "HEAD"})
_OPEN_PAGES = frozenset({"/healthz", "/readyz", SIGN_IN})
_POSTS = {"/v1/records": Scope.INGEST, "/v1/score": Scope.READ, SIGN_OUT: Scope.READ, SIGN_IN: None}
_PREDICTIONS = re.compile(r"/v1/classifiers/[^/]+/predict")


def needed_scope(method: str, path: str) -> Scope | None:
    """None for the few routes that are open to anyone."""
    if method == "POST":
        if path in _POSTS:
            return _POSTS[path]
        if _PREDICTIONS.fullmatch(path):
            return Scope.READ
    elif method in READING_METHODS:
        is_open = path in _OPEN_PAGES or (path.startswith("/static/") and ".." not in path)
        return None if is_open else Scope.READ
    return Scope.OPERATE


def permits(scopes: frozenset[Scope], method: str, path: str) -> bool:
    needed = needed_scope(method, path)
    # A sender must read its files as the training files were read, or it would name cells differently.
    is_senders_too = method in READING_METHODS and path == "/v1/conventions"
    return needed is None or needed in scopes or (is_senders_too and Scope.INGEST in scopes)
