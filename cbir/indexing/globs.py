"""The globs of `--exclude`."""

import fnmatch
import re
from collections.abc import Iterable

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def compile_globs(globs: Iterable[str]) -> re.Pattern[str]:
    """A pattern to search a path for: it finds a glob that matches the last names of the path, in any case.

    Only `**` crosses folders. If `*` did, `*old*` would leave out all that lies anywhere below `/home/harold`.
    """
    return re.compile(f"/(?:{'|'.join(map(_translate, globs))})\\Z", re.IGNORECASE | re.DOTALL)


def _translate(glob: str) -> str:
    tokens = re.findall(r"\*\*/?|\[!?.[^]]*\]|.", glob.rstrip("/").removeprefix("./"), re.DOTALL)
    # fnmatch closes each translation with a two-character anchor.
    return "".join(_WILDCARDS.get(token) or fnmatch.translate(token)[:-2] for token in tokens)
