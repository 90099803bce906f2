"""Keeping standard output for results, whatever a plug-in prints.

Swapping `sys.stdout` around each call of a plug-in would not do: plug-ins run on threads while results are written.
"""

import io
import os
import sys
from typing import Any

_WRITING_LIBRARIES = sys.stdlib_module_names | {"click", "rich"}
"""The packages that write on behalf of their caller."""


class _Results(io.TextIOWrapper):
    """Standard output for cbir's own code, and stderr for any other."""

    def write(self, text: str, /) -> int:
        return super().write(text) if _is_cbir_writing() else sys.stderr.write(text)

    @property
    def buffer(self) -> Any:
        return super().buffer if _is_cbir_writing() else sys.stderr.buffer

    def fileno(self) -> int:
        return super().fileno() if _is_cbir_writing() else sys.stderr.fileno()


def _is_cbir_writing() -> bool:
    """Whether the code that called a method of `_Results` is cbir's, or a library that cbir called."""
    frame = sys._getframe(1)
    while frame.f_back:
        frame = frame.f_back
        if (package := str(frame.f_globals.get("__name__")).partition(".")[0]) not in _WRITING_LIBRARIES:
            return package == "cbir"
    return False


def reserve_stdout() -> None:
    """Make `sys.stdout` UTF-8. If it is a pipe or a file, send whatever cbir itself does not write to stderr."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stderr and not sys.stdout.isatty():
        sys.stdout = _Results(open(os.dup(1), "wb"))  # noqa: SIM115
        os.dup2(2, 1)  # For what compiled libraries and child processes print.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="", write_through=False)
