"""Who may ask a server anything."""

import hmac
import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOCAL_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Guard:
    """Refuses other sites' pages, and whoever lacks the `token`.

    On loopback, a foreign Host is a site that has pointed its own name at this machine. Elsewhere
    the server cannot know its names, and such a site lacks the token.
    """

    app: ASGIApp
    is_loopback: bool
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope))
        await (refusal or self.app)(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "").lower()
        if self.is_loopback and not _LOCAL_HOST.fullmatch(host):
            return JSONResponse({"detail": "The Host must be localhost or its address."}, 403)
        if path == "/" or path.startswith("/page/"):  # These files hold no data.
            return None
        # A browser's own word that the page is ours holds even where a proxy has changed the Host.
        site = headers.get("sec-fetch-site", "none")
        is_own = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        if not (site == "same-origin" or (site == "none" and is_own)):
            return JSONResponse({"detail": "Requests from another Origin are refused."}, 403)
        given = headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(given, f"Bearer {self.token}".encode()):
            detail = (
                f"{'That token is wrong' if given else 'There is no token'}. Give the server's, "
                "as Authorization: Bearer TOKEN. `lljax serve` printed where to find it."
            )
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None
