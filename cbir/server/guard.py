"""What every request must pass: its `Host`, its `Origin` and its token."""

import hmac
import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from cbir.server.refusals import Refusal


class Guard:
    """Admits the holder of a token.

    There is no cookie: browsers would send it to every other port of the same host, and with other sites' requests.

    `names` are the host names to answer to besides `localhost`. Another site can point a name of its own at this
    machine (DNS rebinding), but not a numeric address, so those are accepted unless `loopback_only`.
    """

    def __init__(self, token: str, names: Iterable[str], *, loopback_only: bool) -> None:
        self.token, self._loopback_only = token, loopback_only
        self._names = {"localhost", *(name.lower() for name in names)}

    def check(self, request: HTTPConnection) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if not self._is_ours(host):
            raise Refusal(403, "this server does not answer to that host name; add it with --allow-host")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, "this server does not answer other sites' pages")
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        given = credentials.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if not hmac.compare_digest(given.encode(), self.token.encode()):
            raise Refusal(
                401,
                "the token is missing or wrong; open the address that `cbir serve` printed, "
                "or send its token as `Authorization: Bearer TOKEN`",
            )

    def _is_ours(self, host: str) -> bool:
        try:
            name = "" if set(host) & set("@/") else urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or not self._loopback_only
        except ValueError:
            return False
