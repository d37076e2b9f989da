"""Scripts and styles, all from installed packages, since an operations centre may have no internet."""

import gzip
import mimetypes
import zlib
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import Request, Response

from cellwatch.errors import NotFoundError
from cellwatch.reports.rendering import shared_assets

_FOR_GOOD = "public, max-age=31536000, immutable"


def asset_link(name: str) -> str:
    """It changes with the file, so a browser may keep what it fetched."""
    return f"/static/{name}?v={_stamp(name)}"


def asset(request: Request, name: str) -> Response:
    if name not in _assets():
        raise NotFoundError(f"There is no file {name!r}.")
    headers = {"Vary": "Accept-Encoding"}
    if request.query_params.get("v") == _stamp(name):
        headers["Cache-Control"] = _FOR_GOOD
    media_type = mimetypes.guess_type(name)[0]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_packed(name), headers=headers | {"Content-Encoding": "gzip"}, media_type=media_type)
    return Response(_assets()[name].read_bytes(), headers=headers, media_type=media_type)


@cache
def _assets() -> dict[str, Traversable]:
    swagger = files("fastapi_swagger") / "resources"
    own = [
        *(files("cellwatch.console") / "assets").iterdir(),
        swagger / "swagger-ui-bundle.js",
        swagger / "swagger-ui.css",
    ]
    return shared_assets() | {file.name: file for file in own}


@cache
def _stamp(name: str) -> str:
    return f"{zlib.crc32(_assets()[name].read_bytes()):08x}"


@cache
def _packed(name: str) -> bytes:
    return gzip.compress(_assets()[name].read_bytes(), compresslevel=3)
