"""The routes, and where each one's work is done."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from cbir import threads
from cbir.api import Index
from cbir.errors import CbirError
from cbir.files.presence import Presence
from cbir.server import answers, lookup, openapi, page, thumbnails
from cbir.server.browsing import Snapshot
from cbir.server.guard import Guard
from cbir.server.live import LiveIndex, Source
from cbir.server.refusals import MOST_BODY_BYTES, MOST_SECONDS, Refusal
from cbir.server.replies import Exchange, failure, response
from cbir.server.requests import Indexed, Raw, parse
from cbir.server.workers import Workers

_SMALL_BODY_BYTES = 1 << 20
_LARGE_BODIES_AT_ONCE = 4


class Application:
    """The ASGI application."""

    def __init__(self, source: Source, guard: Guard) -> None:
        self._live, self._guard = LiveIndex(source), guard
        self._latest, self._cache = Snapshot(self._live.current()), thumbnails.Cache(source.files)
        # Each kind of work has its own workers, so that none waits for another. One search uses every core.
        self._searchers = Workers(source, min(4, max(2, threads.count() // 2)), MOST_SECONDS)
        self._decoders = Workers(source, min(8, threads.count()), MOST_SECONDS)
        self._reviewers = Workers(source, 1, math.inf, patience=0.5)  # It loads no model.
        self._large_bodies = asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)
        endpoints = {
            "search": self._run_by(self._searchers, answers.search),
            "match": self._run_by(self._searchers, answers.match),
            "blobs": self._run_by(self._searchers, answers.blobs),
            "picture": self._run_by(self._searchers, answers.picture),
            "duplicates": self._run_by(self._reviewers, answers.duplicates),
            "group": self._run_by(self._reviewers, answers.group),
            "audit": self._run_by(self._reviewers, answers.audit),
            "list": self._list,
            "thumbnail": self._thumbnail,
            "index": lambda _: response(self._snapshot().facts),
            "openapi.json": lambda _: response(openapi.document()),
        }
        self._routes = Starlette(
            routes=[
                Route("/", lambda _: page.page(guard.token)),
                Route("/static/{name}", lambda request: page.static(request.path_params["name"])),
                *(
                    Route(f"/api/{name}", endpoints[name], methods=list(operation.methods))
                    for name, operation in openapi.OPERATIONS.items()
                ),
            ],
            exception_handlers=dict.fromkeys(
                [CbirError, HTTPException, ClientDisconnect, Exception], failure
            ),
            lifespan=self._lifespan,
        )
        self._routes.router.redirect_slashes = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._routes(scope, receive, send)
        request, exchange = HTTPConnection(scope), Exchange(scope, receive, send)
        application: ASGIApp = self._routes
        try:
            self._guard.check(request)
        except Refusal as refusal:
            application = failure(request, refusal)
        return await application(scope, exchange.receive, exchange.send)

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        await self._decoders.start(4)
        await self._searchers.start(1)
        following = asyncio.create_task(self._follow())
        yield
        following.cancel()
        for workers in self._searchers, self._decoders, self._reviewers:
            await workers.close()

    async def _follow(self) -> None:
        """Keep the cache of thumbnails in step with the index, even while no request comes."""
        pruned_for = None
        while True:
            with suppress(CbirError):
                if (snapshot := await run_in_threadpool(self._snapshot)).version != pruned_for:
                    await run_in_threadpool(self._cache.keep_only, snapshot.index.collection)
                    pruned_for = snapshot.version
            await asyncio.sleep(0.5)

    def _snapshot(self) -> Snapshot:
        index, snapshot = self._live.current(), self._latest
        if snapshot.index is not index:
            snapshot = self._latest = Snapshot(index)
        return snapshot

    def _run_by(
        self, workers: Workers, answer: Callable[[Index, Raw], Any]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            async with self._received(request) as raw:
                return response(await workers.call(answer, raw, is_abandoned=request.is_disconnected))

        return endpoint

    async def _list(self, request: Request) -> Response:
        async with self._received(request) as raw:
            return await run_in_threadpool(lambda: response(self._snapshot().listing(raw)))

    async def _thumbnail(self, request: Request) -> Response:
        async with self._received(request) as raw:
            path = (await run_in_threadpool(parse, Indexed, raw)).image
        found, key = await run_in_threadpool(self._kept_thumbnail, path)
        if isinstance(found, str):
            found = await self._decoders.call(thumbnails.made, found, is_abandoned=request.is_disconnected)
            if key:
                await run_in_threadpool(self._cache.put, key, found)
        return response(found)

    def _kept_thumbnail(self, path: str) -> tuple[bytes | str, int]:
        """A thumbnail, or else the file to make it from; and its key in the cache, or 0 if it has none."""
        collection = self._snapshot().index.collection
        row = lookup.row_of(collection, path)
        presence = collection.presence([row])[row]
        is_as_indexed = presence in (Presence.CURRENT, Presence.OUT_OF_REACH)
        key = int(thumbnails.keys_of(collection.record(row))) if is_as_indexed else 0
        kept = self._cache.get(key) if key else None
        if not kept and presence is Presence.OUT_OF_REACH:
            kept = thumbnails.stored(collection, row)
        return kept or lookup.file_of(collection, row, presence), key

    @asynccontextmanager
    async def _received(self, request: Request) -> AsyncIterator[Raw]:
        """A request with its body. Large ones take turns, which bounds the memory that they take together."""
        length = int(request.headers.get("content-length", 0))
        _check_length(length)
        is_large = length > _SMALL_BODY_BYTES or "transfer-encoding" in request.headers
        async with self._large_bodies if is_large else nullcontext():
            body = bytearray()
            try:
                async with asyncio.timeout(MOST_SECONDS):
                    async for chunk in request.stream():
                        body += chunk
                        _check_length(len(body))
            except TimeoutError:
                raise Refusal(408, f"the body did not arrive within {MOST_SECONDS} seconds") from None
            raw = Raw(request.scope["query_string"], bytes(body))
            body.clear()
            yield raw


def _check_length(length: int) -> None:
    if length > MOST_BODY_BYTES:
        raise Refusal(413, f"a body may have at most {MOST_BODY_BYTES >> 20} MB")
