"""The dashboard and the API reference. plotly.js and Swagger UI come from their own packages."""

import base64
import hashlib
import re
from functools import cached_property
from pathlib import Path

from fastapi import Request, Response
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from shoal.api.access import OPEN
from shoal.api.routing import api_router


class DashboardFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Always revalidated, or a browser could mix the modules of two releases.
        response.headers["Cache-Control"] = "no-cache"
        if path.endswith(".html"):
            response.headers["Content-Security-Policy"] = self.policy
        return response

    @cached_property
    def policy(self) -> str:
        """Nothing from elsewhere and nothing inline, but for the style sheets of plotly.js."""
        plotly = Path(self.lookup_path("plotly.min.js")[0]).read_bytes()
        written = re.findall(rb"\.textContent=`(\.maplibregl[^`]*)`", plotly)
        digests = [base64.b64encode(hashlib.sha256(sheet).digest()) for sheet in (b"", *written)]
        sheets = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
        return (
            f"default-src 'none'; script-src 'self'; style-src 'self' {sheets}; "
            "connect-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
            "form-action 'none'; frame-ancestors 'none'"
        )


_files = DashboardFiles(
    packages=[("shoal", "dashboard"), ("plotly", "package_data"), ("fastapi_offline", "static")]
)

router = api_router("pages")
router.mount("/static", GZipMiddleware(_files, compresslevel=1), "send_file")


@router.get("/", dependencies=[OPEN], include_in_schema=False)
async def show_dashboard(request: Request) -> Response:
    return await _files.get_response("index.html", request.scope)


@router.get("/docs", dependencies=[OPEN], include_in_schema=False)
async def show_reference(request: Request) -> Response:
    return await _files.get_response("docs.html", request.scope)
