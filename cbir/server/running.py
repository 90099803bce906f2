"""Starting and stopping the server."""

import ipaddress
import os
import re
import secrets
import socket
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self
from urllib.parse import quote

import uvicorn

from cbir.errors import CbirError, UsageError
from cbir.models import Weights, model_folders
from cbir.paths import PathLike, as_list, index_to_read
from cbir.server.app import Application
from cbir.server.guard import Guard
from cbir.server.live import Source

DEFAULT_PORT = 8642


def serve(
    index: PathLike | Iterable[PathLike] | None = None,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: str | None = None,
    allow_hosts: str | Iterable[str] = (),
    weights: Weights = None,
) -> "Server":
    """Serve an index, or several as one, in the background. This returns once the server answers.

    Args:
        port: 0 takes a free one. The default is 8642, or a free one if that is taken.
        token: The default is `$CBIR_TOKEN`, or else a random one.
        allow_hosts: Further names by which clients reach this machine.
    """
    token = (os.environ.get("CBIR_TOKEN") or secrets.token_urlsafe(24)) if token is None else token
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError("a token is ASCII letters, digits and punctuation, without spaces")
    files = tuple(
        str(Path(each).absolute()) for each in as_list(index_to_read(None) if index is None else index)
    )
    listener = _listen(host, port)
    try:
        address = ipaddress.ip_address(listener.getsockname()[0])
        names = [host, *as_list(allow_hosts)]
        if not address.is_loopback:
            names += [socket.gethostname(), socket.gethostname().partition(".")[0] + ".local"]
        guard = Guard(token, names, loopback_only=address.is_loopback)
        return Server(Application(Source(files, model_folders(weights)), guard), listener, token)
    except BaseException:
        listener.close()
        raise


class Server:
    """A running server, as `cbir.serve` gives it. Use it in a `with` block, or call `close`.

    Attributes:
        url: The address to open in a browser, with the token.
        origin: The start of every address, such as `http://127.0.0.1:8642`.
        is_local: Whether only this machine can reach it.
    """

    def __init__(self, application: Application, listener: socket.socket, token: str) -> None:
        host, self.port = listener.getsockname()[:2]
        self.token, self.is_local = token, ipaddress.ip_address(host).is_loopback
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.origin = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        self.url = f"{self.origin}/?token={quote(token, safe='')}"
        # Addresses hold the token, so there is no access log.
        config = uvicorn.Config(
            application,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="on",
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
        )
        self._uvicorn, self._ended = uvicorn.Server(config), threading.Event()
        threading.Thread(target=self._run, args=(listener,), name="cbir server", daemon=True).start()
        while not self._uvicorn.started:
            if self._ended.wait(0.005):
                raise CbirError("the server could not start")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Server {self.origin}>"

    def wait(self) -> None:
        """Block until Ctrl-C, or until another thread calls `close`."""
        while not self._ended.wait(1):  # On Windows, Ctrl-C does not interrupt an endless wait.
            pass

    def close(self) -> None:
        """Give running requests a moment to finish, and stop."""
        self._uvicorn.should_exit = True
        self.wait()

    def _run(self, listener: socket.socket) -> None:
        try:
            with listener:
                self._uvicorn.run([listener])
        finally:
            self._ended.set()


def _listen(host: str, port: int | None) -> socket.socket:
    try:
        family, _, protocol, _, address = socket.getaddrinfo(
            host, DEFAULT_PORT if port is None else port, type=socket.SOCK_STREAM
        )[0]
        # asyncio turns off the 40 ms delay of small packets only for a socket that names its protocol.
        return socket.socket(
            family, socket.SOCK_STREAM, protocol, socket.create_server(address, family=family).detach()
        )
    except (OSError, UnicodeError) as error:
        if port is None:
            return _listen(host, 0)
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else "there is no such host"
        raise CbirError(f"cannot listen on {host}, port {port}: {reason}; see --host and --port") from None
