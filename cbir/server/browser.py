"""Opening the page in the user's browser."""

import atexit
import html
import os
import sys
import tempfile
import time
import webbrowser
from pathlib import Path

_SECONDS_TO_START = 60


def open_page(url: str) -> None:
    """Open an address that holds a token, unless there is no desktop to show it on.

    Other users can read a program's arguments, so the browser is given a private file that leads on to the address.
    The file is in the home folder, since a sandboxed browser sees neither /tmp nor hidden folders.
    """
    has_desktop = sys.platform in ("darwin", "win32") or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    if not has_desktop:
        return
    folder = Path.home() if sys.platform == "linux" and os.access(Path.home(), os.W_OK) else None
    descriptor, name = tempfile.mkstemp(".html", "cbir-serve-", folder)
    atexit.register(Path(name).unlink, missing_ok=True)
    with open(descriptor, "w") as page:
        page.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(url)}">')
    webbrowser.open(Path(name).as_uri())
    time.sleep(_SECONDS_TO_START)
    Path(name).unlink(missing_ok=True)
