"""The dashboard and the API reference: files from this package, and plotly.js from its wheel."""

import asyncio
import base64
import gzip
import hashlib
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from fastapi import Request, Response

import shoal
from shoal.api.access import OPEN
from shoal.api.routing import api_router
from shoal.errors import NotFound

router = api_router("pages")

_PLOTLY = "plotly.min.js"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


class File(NamedTuple):
    plain: bytes
    gzipped: bytes
    media_type: str
    headers: dict[str, str]


@router.get("/", dependencies=[OPEN], include_in_schema=False)
async def show_dashboard(request: Request) -> Response:
    return await send_file(request, "index.html")


@router.get("/docs", dependencies=[OPEN], include_in_schema=False)
async def show_reference(request: Request) -> Response:
    return await send_file(request, "docs.html")


@router.get("/static/{name:path}", dependencies=[OPEN], include_in_schema=False)
async def send_file(request: Request, name: str) -> Response:
    if name not in _paths():
        raise NotFound("the dashboard has no such file", "Reload the page.")
    file = await asyncio.to_thread(_load, name)
    if file.headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=file.headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers = file.headers | {"Content-Encoding": "gzip"}
        return Response(file.gzipped, headers=headers, media_type=file.media_type)
    return Response(file.plain, headers=file.headers, media_type=file.media_type)


@cache
def _paths() -> dict[str, Path]:
    folder = Path(shoal.__file__).with_name("dashboard")
    own = [path for path in folder.rglob("*") if path.suffix in _MEDIA_TYPES]
    plotly = Path(str(distribution("plotly").locate_file(f"plotly/package_data/{_PLOTLY}")))
    return {path.relative_to(folder).as_posix(): path for path in own} | {_PLOTLY: plotly}


@cache
def _load(name: str) -> File:
    path = _paths()[name]
    plain = path.read_bytes()
    headers = {
        "ETag": f'W/"{hashlib.sha256(plain).hexdigest()[:20]}"',
        "Cache-Control": "no-cache",
        "Vary": "Accept-Encoding",
    }
    if path.suffix == ".html":
        headers["Content-Security-Policy"] = _policy()
    return File(plain, gzip.compress(plain, 1), _MEDIA_TYPES[path.suffix], headers)


def _policy() -> str:
    """Nothing from elsewhere and nothing inline, but for the style sheets that plotly.js adds."""
    written = re.findall(rb"\.textContent=`(\.maplibregl[^`]*)`", _paths()[_PLOTLY].read_bytes())
    digests = [base64.b64encode(hashlib.sha256(sheet).digest()) for sheet in (b"", *written)]
    sheets = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {sheets}; connect-src 'self'; "
        "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
