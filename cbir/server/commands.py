"""The `cbir` command that gives the same results as a request."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from cbir.search.collection import Collection
from cbir.server.requests import Upload
from cbir.text import shell_line

_FLAGS = {"method": "-d", "metric": "-m", "k": "-k", "n": "-n", "labels": "-g", "not_text": "--not"}
_JOINED = {"region", "at", "near"}
_PAGING = {"offset", "limit"}


def command(name: str, asked: Struct, collection: Collection) -> str:
    """A line for bash or zsh in the server's folder. What was sent as data stands as a file name in capitals."""
    arguments = [name]
    for file in collection.files:
        arguments += ["-i", file.path]
    for folder in collection.model_folders if name == "query" else ():
        arguments += ["--weights", folder]
    for field in msgspec.structs.fields(asked):
        value = getattr(asked, field.name)
        if value != field.default and field.name not in _PAGING:
            arguments += _arguments(field.name, value)
    return shell_line(["cbir", *arguments])


def _arguments(keyword: str, value: object) -> Iterator[str]:
    flag = _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))
    if keyword == "image":
        path = _text(keyword, value)
        yield f"./{path}" if path.startswith("-") else path
    elif value is True:
        yield flag
    elif keyword == "among":
        yield from (flag, "LIST.txt")
    elif keyword in _JOINED and isinstance(value, list) and value:
        yield from (flag, ",".join(map(str, value)))
    else:
        for each in value if isinstance(value, list) else [value]:
            yield from (flag, _text(keyword, each))


def _text(keyword: str, value: object) -> str:
    if isinstance(value, Upload):
        return "MASK.png" if keyword == "mask" else "PICTURE"
    return "VECTOR.npy" if isinstance(value, list) else str(value)
