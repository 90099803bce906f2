"""A client for a server that a test has started."""

import base64
import http.client
import json
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.headers["content-type"] == "application/json"
        return json.loads(self.body)

    @property
    def paths(self):
        assert self.status == 200, self.body
        return [each["path"] for each in self.json.get("hits", self.json.get("pictures"))]


def ask(server, route, body=None, headers=None, **keywords):
    """GET, or POST if there is a body. A header of None is left out."""
    headers = {"Authorization": f"Bearer {server.token}"} | (headers or {})
    query = urlencode(keywords, doseq=True, errors="surrogateescape")
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    try:
        connection.request(
            "GET" if body is None else "POST",
            f"{route if route.startswith('/') else '/api/' + route}?{query}",
            json.dumps(body) if isinstance(body, dict) else body,
            {name: value for name, value in headers.items() if value is not None},
        )
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        connection.close()


def upload(file):
    return {"base64": base64.b64encode(Path(file).read_bytes()).decode()}
