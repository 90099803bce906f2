"""Companions: the files that belong to a picture because they share its name, whatever their suffix.

`IMG_1.jpg` has `IMG_1.CR2`, `IMG_1.xmp`, `.IMG_1.jpg.xml`, `IMG_1_HEVC.MOV` and
`IMG_1.jpg.supplemental-metadata.json`, but not `IMG_10.txt`, and not `IMG_1_small.jpg`, which is a picture of its own.
"""

import os
import re
from collections import defaultdict
from unicodedata import normalize

from cbir.files.walk import is_picture
from cbir.images.formats import UNSUPPORTED

_TAKEOUT_NAME = 46  # Google Takeout cuts a name to so many characters before it adds `.json`.
_APPLE_DOUBLE = b"._"
_HIDING = re.compile(r"^(\._?)?")  # What a hidden companion has before its picture's name.
# Companions whose names do not start with their picture's, each with the name that it stands for.
_SPELLINGS = (
    (
        re.compile(r"(.*?)(\.\w{3,4})(\.s[\w-]*)?(\(\d+\))\.json"),
        r"\1\4\2\3.json",
    ),  # Takeout's `a.jpg(1).json`
    (re.compile(r"IMG_O(\d+)(\.aae)", re.IGNORECASE), r"IMG_\1.O\2"),  # An iPhone's earlier edits
)
_WORD_END = re.compile(r"[\W_]|\Z")


def is_video(path: bytes) -> bool:
    """Whether a file has the suffix of a video, or of a picture that cbir does not read and treats as one."""
    return os.path.splitext(path)[1][1:].lower() in UNSUPPORTED


def stem(name: bytes) -> str:
    """A name without its suffix, or without both suffixes of a conversion such as `a.jpg.webp`."""
    name = os.path.splitext(name)[0]
    while is_picture(name):
        name = name.rpartition(b".")[0]
    return normalize("NFC", os.fsdecode(name))


def folded(name: str) -> str:
    """A name in the form in which a file system that ignores letter case compares it."""
    return normalize("NFC", name).casefold()


def renamed(name: bytes, picture: bytes, new_stem: str) -> bytes:
    """The name of a picture or of one of its companions, once the picture has another stem."""
    usual, old_stem = _usual_name(name), stem(picture)
    if new_stem == old_stem:
        return name
    end = usual[len(old_stem) :] if folded(usual).startswith(folded(old_stem)) else os.path.splitext(usual)[1]
    prefix = "" if name == picture else _HIDING.findall(os.fsdecode(name))[0]
    return os.fsencode(prefix + new_stem + end)


class Listing:
    """The files of one folder, and which belong together. Raises `OSError` if the folder cannot be listed.

    Pictures with one stem are each other's companions. Any other file belongs to the pictures and videos with the
    longest name or stem that its own name starts with, as whole words. So `a.png.xmp` is not `a.jpg`'s.

    Attributes:
        files: The names of the files, without hidden ones.
        rest: The names of the subfolders and hidden files, without companions and what macOS leaves everywhere.
    """

    def __init__(self, folder: bytes) -> None:
        self.files: list[bytes] = []
        self.rest: list[bytes] = []
        hidden = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(_APPLE_DOUBLE):
                    hidden += [entry.name] if _holds_finder_tags(entry.path) else []
                elif not (entry.name.startswith(b".") or _is_folder(entry)):
                    self.files.append(entry.name)
                elif entry.name != b".DS_Store":
                    self.rest.append(entry.name)
                    hidden += [] if _is_folder(entry) else [entry.name]
        self.files.sort()
        self._pictures: dict[str, list[bytes]] = defaultdict(list)
        self._owned: dict[bytes, list[bytes]] = defaultdict(list)
        self._owners: dict[bytes, list[bytes]] = {}
        others: list[bytes] = []
        for name in self.files:
            (self._pictures[folded(stem(name))] if is_picture(name) else others).append(name)
        if others or hidden:
            self._find_owners([*others, *hidden])
        self.rest = [name for name in self.rest if name not in self._owners]

    def companions(self, name: bytes) -> list[bytes]:
        """The companions of a picture or a video. A picture's include those of its video."""
        pictures = self._pictures.get(folded(stem(name)), []) if is_picture(name) else []
        own = self._owned.get(name, [])
        found = {*pictures, *own, *(further for each in own for further in self._owned.get(each, ()))}
        return sorted(found - {name})

    def owners(self, name: bytes) -> list[bytes]:
        """The pictures and videos that a file belongs to. A picture belongs to none."""
        return self._owners.get(name, [])

    def _find_owners(self, others: list[bytes]) -> None:
        by_start = defaultdict(list)
        for name in self.files:
            if is_picture(name) or is_video(name):
                for start in {os.fsdecode(name), stem(name), stem(name)[:_TAKEOUT_NAME]}:
                    by_start[folded(start)].append(name)
        for name in others:
            usual = _usual_name(name)
            for end in reversed([match.start() for match in _WORD_END.finditer(usual)]):
                owners = by_start.get(folded(usual[:end]), [])
                if is_video(name) and not name.startswith(b"."):
                    owners = list(filter(is_picture, owners))
                if owners:
                    self._owners[name] = owners
                    for owner in owners:
                        self._owned[owner].append(name)
                    break


def _usual_name(name: bytes) -> str:
    text = _HIDING.sub("", normalize("NFC", os.fsdecode(name)))
    for pattern, usual in _SPELLINGS:
        if match := pattern.fullmatch(text):
            return match.expand(usual)
    return text


def _is_folder(entry: os.DirEntry[bytes]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads nowhere that can be seen.
        return False


def _holds_finder_tags(path: bytes) -> bool:
    """Whether a `._` file holds tags or a comment. macOS leaves one beside every file that it touches on a card."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return b"com.apple.metadata:" in file.read(1 << 16)  # Attributes' names come first.
    except OSError:
        return True
