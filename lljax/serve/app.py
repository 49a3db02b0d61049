"""The web application of one index or classifier."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

import lljax
from lljax.classifier import Classifier
from lljax.errors import TransientError, UserError, harmless
from lljax.index import Index
from lljax.serve import classifier_routes, index_routes, parameters
from lljax.serve.limits import MAX_BYTES
from lljax.serve.workers import MAX_QUEUED_READS, MAX_QUEUED_WRITES, Worker

_PAGE = Path(__file__).with_name("page")


def make_app(served: Index | Classifier, name: str, read_only: bool) -> FastAPI:
    """Returns the application with its routes and its page. A `Guard` must check the tokens.

    Args:
        served: The index or the classifier.
        name: The name that the page shows.
        read_only: Whether to refuse every request that would change something.
    """
    kind = "index" if isinstance(served, Index) else "classifier"
    # FastAPI's own pages of documentation would fetch scripts from elsewhere.
    app = FastAPI(title=f"lljax {kind}", version=lljax.__version__, docs_url=None, redoc_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BYTES)
    for error in (UserError, TransientError, RequestValidationError):
        app.add_exception_handler(error, _error_response)

    async def check_writable() -> None:
        if read_only:
            raise HTTPException(403, "This server is read-only.")

    reads = APIRouter(dependencies=[Depends(parameters.check)])
    writes = APIRouter(dependencies=[Depends(check_writable), Depends(parameters.check)])
    # Reads and writes have a thread each, so that searches go on during a slow write.
    reader = Worker(MAX_QUEUED_READS)
    writer = Worker(MAX_QUEUED_WRITES)
    if isinstance(served, Index):
        index_routes.add_routes(served, reads, writes, reader, writer)
    else:
        classifier_routes.add_routes(served, reads, writes, reader, writer)

    @reads.get("/info")
    async def info() -> Any:
        """Describes the index or the classifier that is served."""
        return await reader.call(served.info) | {"kind": kind, "name": name, "read_only": read_only}

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "page.html")

    app.include_router(reads)
    app.include_router(writes, include_in_schema=not read_only)
    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


async def _error_response(_: Request, error: Exception) -> JSONResponse:
    """Reports an error as one string. FastAPI's own reply would repeat the input, however long."""
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return JSONResponse({"detail": "Send JSON, with Content-Type: application/json."}, 422)
        faults = (
            f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5]
        )
        return JSONResponse({"detail": harmless("; ".join(faults))}, 422)
    status = 400 if isinstance(error, UserError) else 503
    return JSONResponse({"detail": harmless(str(error))}, status)
