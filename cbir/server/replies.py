"""Writing answers and errors."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from cbir.errors import CbirError
from cbir.server.refusals import status_of

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_LINGER_SECONDS = 10


def response(answer: dict[str, Any] | bytes, status: int = 200) -> Response:
    if isinstance(answer, bytes):
        return Response(answer, media_type="image/jpeg")
    return Response(json.dumps(answer), status, media_type="application/json")


def failure(_: HTTPConnection, error: Exception) -> Response:
    headers = {}
    if isinstance(error, CbirError):
        status, message = status_of(error), str(error)
    elif isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail.lower()}; /api/openapi.json lists the requests"
        headers = dict(error.headers or {})
    elif isinstance(error, ClientDisconnect):
        status, message = 400, "the body was cut short"
    else:
        status, message = 500, "that is a fault in cbir; the server's standard error has the details"
    reply = response({"error": message}, status)
    reply.headers.update(headers | ({"www-authenticate": "Bearer"} if status == 401 else {}))
    return reply


class Exchange:
    """One request's `receive` and `send`, which add the headers of every reply.

    A refusal is sent at once, but any unread body is then thrown away before the connection closes. Otherwise a
    client that is still sending would see a broken connection instead of the refusal.
    """

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send, headers = receive, send, Headers(scope=scope)
        self._has_more = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"

    async def receive(self) -> Message:
        message = await self._receive()
        self._has_more = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *_HEADERS]
        elif self._has_more:
            await self._send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while self._has_more:
                        await self.receive()
            message = {"type": "http.response.body"}
        await self._send(message)
