"""Who may ask, and how much: the checks that come before any route."""

import ipaddress
import re
import secrets
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 64 * 2**20
_TOO_LARGE = f"The body is larger than {MOST_BYTES // 2**20} MB. Post the readings in several batches."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """With a token, every path but the `public` ones needs it. Without, only loopback names are answered."""

    def __init__(self, app: ASGIApp, token: str | None, public: Collection[str]) -> None:
        self.app, self.token, self.public = app, token, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, detail = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            await JSONResponse({"detail": detail}, status, challenge)(scope, receive, send)
            return
        received = 0

        async def limited() -> Message:  # A chunked body states no length.
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MOST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        await self.app(scope, limited, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A site can point its own name at 127.0.0.1, but the browser then sends that name.
        if not self.token and not is_loopback(re.sub(r":\d+$", "", host)):
            return 403, "Without a token the service answers only to localhost or a loopback address."
        if self.token and scope["path"] not in self.public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self.token.encode()):
                return 401, "Send the service's token in the header 'Authorization: Bearer TOKEN'."
        if scope["method"] != "POST":
            return None
        origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
        if (origin is not None and origin.partition("://")[2] != host) or site not in ("none", "same-origin"):
            return 403, "A web page on another site cannot post readings."
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return 415, "Post JSON, with the header 'Content-Type: application/json'."
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return 413, _TOO_LARGE
        return None
