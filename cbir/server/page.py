"""The page and its files."""

import secrets
from pathlib import Path
from urllib.parse import quote

import jinja2
from starlette.exceptions import HTTPException
from starlette.responses import Response

_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}
_POLICY = (
    "default-src 'none'; script-src 'self' 'nonce-{}'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def page(token: str) -> Response:
    """The page. Its import map adds the token to the address of each script that another imports."""
    nonce, query = secrets.token_hex(16), f"?token={quote(token, safe='')}"
    imports = {f"./static/{name}": f"./static/{name}{query}" for name in _FILES if name.endswith(".js")}
    template = jinja2.Template((_STATIC / "page.html").read_text("utf-8"), autoescape=True)
    return Response(
        template.render(nonce=nonce, query=query, imports=imports),
        headers={"content-security-policy": _POLICY.format(nonce)},
        media_type="text/html",
    )


def static(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return Response(_FILES[name].read_bytes(), media_type=_TYPES[_FILES[name].suffix])
