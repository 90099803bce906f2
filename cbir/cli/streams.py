"""Keeping standard output for results, whatever a plug-in prints."""

import io
import os
import sys
from types import FrameType

_WRITERS = ("cbir.cli", "cbir.report", "cbir.evaluation.runner")
"""The modules that write results. Plug-ins are called from others."""


class _Results(io.TextIOWrapper):
    """Passes on to stderr any text that is not written by, or for, one of `_WRITERS`.

    Swapping `sys.stdout` around each call of a plug-in would not do: they run on threads while results are written.
    """

    def write(self, text: str, /) -> int:
        frame: FrameType | None = sys._getframe(1)
        while frame and not frame.f_globals.get("__name__", "").startswith("cbir."):
            frame = frame.f_back
        if frame and frame.f_globals["__name__"].startswith(_WRITERS):
            return super().write(text)
        return sys.stderr.write(text)


def reserve_stdout() -> None:
    """Make `sys.stdout` UTF-8, and the only way into a pipe or a file of results."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stderr and not sys.stdout.isatty():
        sys.stdout = _Results(open(os.dup(1), "wb"))  # noqa: SIM115
        os.dup2(2, 1)  # For what compiled libraries and child processes print.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="", write_through=False)
