"""Processes that search and decode for the server, so that a crash or a runaway costs one request.

The two ends exchange pickles over pipes, each behind its length.
"""

import asyncio
import logging
import os
import pickle
import struct
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import IO, Any, TypeVar

import cloudpickle
import psutil

from cbir import container, plugins
from cbir.descriptors import FAMILIES
from cbir.errors import CbirError
from cbir.images.pillow_settings import configure_pillow
from cbir.metrics import METRICS
from cbir.server.live import LiveIndex, Source
from cbir.server.refusals import Refusal

T = TypeVar("T")
Check = Callable[[], Awaitable[bool]]

_LENGTH = struct.Struct("<Q")
_WATCH_SECONDS = 0.1
_ABANDONED = 400, "the client has left"
_TOO_LARGE = 413, "that takes too much memory"


class Workers:
    """Up to `count` processes, each for one call at a time. A call may take `seconds`.

    One whose client has left is stopped after `patience` seconds. That costs a new worker, which must load its models.
    """

    def __init__(self, source: Source, count: int, seconds: float, patience: float = 10) -> None:
        self._setup = _framed((source, *_packed_plugins()))
        self._count, self.seconds, self._turns = count, seconds, asyncio.Semaphore(count)
        self._patience = patience
        self._idle: list[asyncio.subprocess.Process] = []
        self.memory = min(psutil.virtual_memory().total, container.memory_limit()) / 2
        """The bytes that a worker may take."""

    async def start(self, count: int) -> None:
        """Start some of the processes now, so that the first requests need not wait for them."""
        self._idle += [await self._spawn() for _ in range(min(count, self._count))]

    async def close(self) -> None:
        while self._idle:
            await _end(self._idle.pop())

    async def call(self, function: Callable[..., T], *arguments: object, is_abandoned: Check) -> T:
        """`function(index, *arguments)` in a worker. A dictionary gains the library's `notices`.

        If the client has left, the call is not begun, and a long one is stopped.
        """
        async with self._turns:
            if await is_abandoned():
                raise Refusal(*_ABANDONED)
            self._idle = [process for process in self._idle if process.returncode is None]
            # The last to be used comes first, since it has any model loaded.
            process = self._idle.pop() if self._idle else await self._spawn()
            try:
                message = _framed((os.getcwd(), function, arguments))
                answer: T | Exception = await self._watched(process, message, is_abandoned)
            except BaseException:
                await _end(process)
                raise
            self._idle.append(process)
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _spawn(self) -> asyncio.subprocess.Process:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", f"import {__name__} as workers; workers.work()"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=1 << 20,
            start_new_session=True,  # Ctrl-C is the server's to handle.
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        )
        assert process.stdin
        process.stdin.write(self._setup)
        return process

    async def _watched(self, process: asyncio.subprocess.Process, message: bytes, is_abandoned: Check) -> Any:
        exchange, started = asyncio.create_task(_exchange(process, message)), time.monotonic()
        try:
            while not (await asyncio.wait([exchange], timeout=_WATCH_SECONDS))[0]:
                seconds = time.monotonic() - started
                if seconds > self._patience and await is_abandoned():
                    raise Refusal(*_ABANDONED)
                if seconds > self.seconds:
                    raise Refusal(504, f"that took more than {self.seconds:g} seconds, and was stopped")
                if _memory_of(process.pid) > self.memory:
                    raise Refusal(*_TOO_LARGE)
            return exchange.result()
        except (OSError, EOFError):
            raise Refusal(422, "that crashed the decoder or a plug-in; the picture may be damaged") from None
        finally:
            exchange.cancel()
            await asyncio.wait([exchange])


async def _exchange(process: asyncio.subprocess.Process, message: bytes) -> Any:
    assert process.stdin and process.stdout
    process.stdin.write(message)
    await process.stdin.drain()
    (length,) = _LENGTH.unpack(await process.stdout.readexactly(_LENGTH.size))
    return pickle.loads(await process.stdout.readexactly(length))


async def _end(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()


def _memory_of(pid: int) -> int:
    """A process's bytes, without the mapped index where the system tells them apart."""
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return int(memory.rss - getattr(memory, "shared", 0))


def _packed_plugins() -> tuple[plugins.Packed, bytes]:
    """The plug-ins that this process has loaded, and the user's metrics, which may refer to those."""
    metrics = {name: kind for name, kind in METRICS.loaded.items() if not kind.__module__.startswith("cbir.")}
    return plugins.loaded_files() + plugins.pack(FAMILIES.loaded.values()), cloudpickle.dumps(metrics)


def _framed(value: object) -> bytes:
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data


def _receive(stream: IO[bytes]) -> Any:
    if not stream.read(_LENGTH.size):
        raise EOFError
    return pickle.load(stream)


def work() -> None:
    """Be a worker: answer the calls that come on standard input, until it closes."""
    calls, replies = sys.stdin.buffer, open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)  # For what plug-ins print.
    with suppress(OSError):  # If Linux runs out of memory, it ends a worker before any other program.
        Path("/proc/self/oom_score_adj").write_text("1000")
    configure_pillow()
    logging.getLogger("cbir").addHandler(notices := BufferingHandler(100))
    source, packed, metrics = _receive(calls)
    plugins.unpack(packed)
    METRICS.update(pickle.loads(metrics))
    live = cache(lambda: LiveIndex(source))
    threading.Thread(target=_keep_house, args=(live, os.getppid()), daemon=True).start()
    with suppress(CbirError):  # Now, so that the first call need not wait.
        import_module("cbir.server.answers")
        live()
    with suppress(EOFError, BrokenPipeError):
        while True:
            replies.write(_framed(_answer(live, notices, *_receive(calls))))
            replies.flush()


def _answer(
    live: Callable[[], LiveIndex],
    notices: BufferingHandler,
    folder: str,
    function: Callable[..., Any],
    arguments: Any,
) -> object:
    notices.flush()
    try:
        os.chdir(folder)  # Paths in requests and results start from the server's current folder.
        answer = function(live().current(), *arguments)
    except CbirError as error:
        return error
    except MemoryError:
        return Refusal(*_TOO_LARGE)
    except Exception:
        return RuntimeError(traceback.format_exc())
    if isinstance(answer, dict):
        answer["notices"] = list(dict.fromkeys(record.getMessage() for record in notices.buffer))
    return answer


def _keep_house(live: Callable[[], LiveIndex], server: int) -> None:
    """Let go of a replaced index even while idle, and end with the server even while stuck."""
    while True:
        time.sleep(1)
        if os.getppid() != server:
            os._exit(1)
        with suppress(CbirError):
            live().current()
