"""The catalogues of Lightroom Classic and Capture One, whose originals lie in ordinary folders.

Each is an SQLite database that names its originals by path. It is never written to, or locked.
"""

import glob
import os
import re
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

SUFFIXES = (b".lrcat", b".cocatalogdb", b".cosessiondb")

# The tables of folders are taken whole, since their columns vary with the version and the operating system.
_LIGHTROOM = """
    SELECT root.*, folder.pathFromRoot, file.baseName, file.extension
    FROM AgLibraryFile file JOIN AgLibraryFolder folder ON file.folder = folder.id_local
        JOIN AgLibraryRootFolder root ON folder.rootFolder = root.id_local
"""
_CAPTURE_ONE = """
    SELECT place.*, image.ZIMAGEFILENAME
    FROM ZIMAGE image JOIN ZPATHLOCATION place ON image.ZIMAGELOCATION = place.Z_PK
"""
_CATALOGUE_FOLDER = re.compile(rb"lightroom|capture ?one|[ck]atalog", re.IGNORECASE)
_PREFERENCES = (  # Below the home folder, on Windows and on macOS. They list the recent catalogues.
    "AppData/Roaming/Adobe/Lightroom/Preferences",
    "Library/Application Support/Adobe/Lightroom/Preferences",
)


class Original(NamedTuple):
    """A file that a catalogue names. Its folders may be those of another computer."""

    folders: list[str]
    """Where it may lie: by its absolute path, and by its path from the catalogue."""
    name: str


def read_originals(catalogue: bytes) -> Iterator[Original]:
    """The files that a catalogue names. Raises `sqlite3.Error` or `OSError` if it cannot be read."""
    path = Path(os.fsdecode(catalogue)).absolute()
    if path.suffix.lower() == ".lrcat":
        for row in _select(path, _LIGHTROOM):
            roots = [row["absolutePath"]]
            roots += [f"{path.parent}/{relative}"] if (relative := row["relativePathFromCatalog"]) else []
            folders = [f"{root}/{row['pathFromRoot']}" for root in roots]
            yield Original(folders, f"{row['baseName']}.{row['extension']}")
    else:
        for row in _select(path, _CAPTURE_ONE):
            root = path.parent if row["ZISRELATIVE"] else row["ZWINROOT"] or row["ZMACROOT"]
            yield Original([f"{root}/{row['ZRELATIVEPATH']}".replace("\\", "/")], row["ZIMAGEFILENAME"])


def _select(path: Path, query: str) -> Iterator[dict[str, str]]:
    """The rows of a query, as text. A column that is missing, null or 0 is empty."""
    with ExitStack() as stack:
        address = f"{path.as_uri()}?immutable=1"
        if (log := Path(f"{path}-wal")).is_file() and log.stat().st_size:
            # The catalogue is open, and its latest imports are still in this log, which SQLite reads only with locks.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            shutil.copyfile(log, folder / log.name)
            address = shutil.copyfile(path, folder / path.name).as_uri()
        database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        database.text_factory = lambda text: text.decode(errors="replace")
        rows = database.execute(query)
        columns = [column[0] for column in rows.description]
        for row in rows:
            yield defaultdict(str, zip(columns, (str(value or "") for value in row), strict=True))


def is_catalogue(path: bytes) -> bool:
    return path.lower().endswith(SUFFIXES) and os.path.isfile(path)


def catalogues_around(roots: Iterable[bytes]) -> Iterator[bytes]:
    """The catalogues outside some folders that may have originals in them.

    Those are the ones that Lightroom has opened lately, and the ones in `~/Pictures` or in a folder above one of
    `roots`, either directly or up to two levels down a subfolder that is named after the program.
    """
    home = Path(os.path.expanduser("~"))
    places = {home / "Pictures", *(above for root in roots for above in Path(os.fsdecode(root)).parents)}
    for place in sorted(places):
        with suppress(OSError):
            paths = [
                os.path.join(bytes(place), name) for name in os.listdir(bytes(place)) if name[:1] != b"."
            ]
            for named in [path for path in paths if _CATALOGUE_FOLDER.search(os.path.basename(path))]:
                paths += [*glob.glob(glob.escape(named) + b"/*"), *glob.glob(glob.escape(named) + b"/*/*")]
            yield from filter(is_catalogue, paths)
    for file in (file for folder in _PREFERENCES for file in (home / folder).glob("*.agprefs")):
        with suppress(OSError):
            # The paths are Lua strings, some within another, so their backslashes are doubled once or twice.
            for path in re.findall(rb'"([^"\n]+\.lrcat)\\*"', file.read_bytes()):
                yield from filter(is_catalogue, [re.sub(rb"\\+", b"/", path)])
