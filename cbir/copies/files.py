"""Files as they are on the disk now, and which of two photos may replace the other."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from xxhash import xxh3_128

from cbir.copies.captions import read_captions
from cbir.copies.detail import Detail, Frame, compare
from cbir.copies.pixels import same_shape
from cbir.errors import CbirError, ImageError
from cbir.images.decode import opened
from cbir.images.frames import Header, read_frames, read_header
from cbir.paths import PathLike
from cbir.search.collection import Collection
from cbir.store.catalogue import fingerprint, outermost, stamp
from cbir.store.presence import Presence, presence

# Folders that a photo manager keeps a database of. Removing a file from one damages the library.
_LIBRARIES = (
    *(b".photoslibrary", b".photolibrary", b".migratedphotolibrary", b"iphoto library"),  # Apple Photos
    *(b".aplibrary", b".migratedaplibrary", b".lrlibrary", b".lrdata", b".cocatalog"),
)
# Their previews, which the manager may discard at any time.
_CACHES = (b"resources", b"thumbnails", b"previews", b"cache", b"private", b"scopes", b".lrdata")
_VIDEOS = (b".MOV", b".mov", b".MP4", b".mp4")
# Edits, ratings and voice notes, kept in a file that has the photo's name.
_SIDECARS = (b".xmp", b".XMP", b".aae", b".AAE", b".wav", b".WAV", b".pp3", b".dop")
# Folders that get emptied without a look at what they hold.
_DISPOSABLE = re.compile(rb"(?<=[/\\])\.?(?:trash(?:es|-\d+)?|caches?|te?mp)(?=[/\\])", re.IGNORECASE)
# The JPEG markers that come before the compressed data, and those of them that hold only tags.
_SEGMENTS = frozenset(bytes([0xFF, marker]) for marker in (*range(0xC0, 0xD0), *range(0xDB, 0xFF)))
_TAG_SEGMENTS = (b"\xff\xe1", b"\xff\xed", b"\xff\xfe")
_CAMERA_TAGS = frozenset({"Make", "Model", "DateTimeOriginal", "MakerNote", "GPSInfo"})
_SHOT_TAGS = ("DateTimeOriginal", "SubsecTimeOriginal", "BodySerialNumber")


@dataclass(eq=False)
class File:
    """One name of a file, as it was found on the disk."""

    path: bytes
    status: os.stat_result
    fingerprint: tuple[int, int]
    row: int = -1
    """Its row, if it is in the index."""
    folder: float = float("inf")
    """The place of its folder among those of the index, in the order in which they were first indexed."""
    size: tuple[int, int] = (0, 0)
    """Its width and height, once they are known."""
    protected: bool = False
    """Whether it must stay, whatever copies it has."""
    disposable: bool = False
    """Whether it is in a trash, a cache or a temporary folder, below the folder that was indexed."""

    @property
    def is_indexed(self) -> bool:
        return self.row >= 0

    @property
    def identity(self) -> tuple[int, int]:
        return _identity(self.status)

    @property
    def last_change(self) -> tuple[int, int]:
        """Its length and its change time in microseconds, which all names of one file share."""
        return self.status.st_size, self.status.st_ctime_ns // 1000

    @property
    def preference(self) -> tuple[bool, bool, float, int, bytes]:
        """Sorts first the one to keep, of files with equal bytes. The shorter name is the one without "Copy of"."""
        return not self.protected, self.disposable, self.folder, len(os.path.basename(self.path)), self.path

    def is_alias_of(self, other: "File") -> bool:
        """Whether two names may lead to one file: by a link, a hard link, or a folder that is mounted twice."""
        if self.status.st_dev == other.status.st_dev:
            return self.identity == other.identity
        # A second mount, as over a network, has numbers of its own. But no copy inherits a file's change time.
        return self.last_change == other.last_change

    def is_unchanged(self) -> bool:
        """Whether the name still leads to the same file, untouched since it was found."""
        try:
            return stamp(self.path, os.stat(self.path)) == stamp(self.path, self.status)
        except OSError:
            return False


class Photo:
    """Files with equal bytes, the one to keep first. All have the same `companions`: a film and sidecars."""

    def __init__(self, files: list[File], companions: tuple[object, ...]) -> None:
        self.files, self.companions = sorted(files, key=lambda file: file.preference), companions
        self.file = self.files[0]

    @cached_property
    def header(self) -> Header | None:
        """None for a file that can be compared only by its bytes: a RAW, or one that cannot be read now."""
        with suppress(ImageError):
            header = read_header(os.fsdecode(self.file.path))
            return None if header.is_raw else header
        return None

    @cached_property
    def untagged_hash(self) -> bytes:
        """For a JPEG, the hash of all but its comments and its EXIF, XMP and IPTC segments."""
        digest = xxh3_128()
        with opened(os.fsdecode(self.file.path)) as file:
            file.seek(2)
            while (head := file.read(4))[:2] in _SEGMENTS:
                body = file.read(max(0, int.from_bytes(head[2:]) - 2))
                digest.update(b"" if head[:2] in _TAG_SEGMENTS else head + body)
            digest.update(head)
            while chunk := file.read(1 << 18):
                digest.update(chunk)
        return digest.digest()

    @cached_property
    def captions(self) -> frozenset[str]:
        return read_captions(os.fsdecode(self.file.path))

    @property
    def camera_tags(self) -> frozenset[str]:
        return frozenset(tag for tag in _CAMERA_TAGS if self.header and self.header.exif.get(tag))

    @property
    def holds_more(self) -> bool:
        """Whether it holds what the pixel check cannot see, such as a film, a sidecar or more than 8 bits."""
        header = self.header
        return not header or bool(self.companions) or header.is_motion or header.has_extras or header.bits > 8

    @property
    def preference(self) -> tuple[object, ...]:
        """Sorts first the one to keep, of photos with equal detail and camera metadata."""
        # Of JPEGs with equal pixels, the larger has more metadata. In other formats, the larger is the conversion.
        size = self.file.status.st_size * (-1 if self.header and self.header.quantization else 1)
        may_go, disposable, folder, *name = self.file.preference
        return not self.holds_more, may_go, disposable, -len(self.captions), folder, size, *name


def indexed_files(collection: Collection, rows: Sequence[int]) -> dict[int, File]:
    """The files of some rows of one index, by row. One that is gone, changed or out of reach is left out."""
    (index_file,) = collection.files
    found = {}
    for row in rows:
        with suppress(OSError):
            found[row] = os.stat(index_file.catalogue.path(row))
    # Asked after the look above, so that a file replaced in between is not taken for the indexed one.
    states = presence(index_file, list(found))
    folders = list(index_file.scope.folders)

    @cache
    def place_of(folder: bytes) -> int:
        inside = (place for place, root in enumerate(folders) if os.path.join(folder, b"").startswith(root))
        return next(inside, len(folders))

    files = {}
    for (row, status), state in zip(found.items(), states, strict=True):
        if state is Presence.CURRENT:
            path = index_file.catalogue.path(row)
            record = index_file.catalogue.records[row]
            (high, low), size = record["fingerprint"].tolist(), (int(record["width"]), int(record["height"]))
            place = place_of(os.path.dirname(path))
            disposable = place < len(folders) and bool(_DISPOSABLE.search(path, len(folders[place])))
            files[row] = File(path, status, (high, low), row, place, size, disposable=disposable)
    return files


def protect(files: Iterable[File], collection: Collection, keep: Sequence[PathLike]) -> None:
    """Mark the files that must stay: in a `keep` folder, in a photo manager's library, or the target of a link."""
    for folder in keep:
        if not os.path.isdir(folder):
            raise CbirError(f"there is no folder {os.fspath(folder)} to keep")
    kept = {_identity(os.stat(folder)) for folder in keep}
    under = collection.under(keep)

    @cache
    def is_kept(folder: bytes) -> bool:
        """Folders are told by identity, so that any spelling of one counts."""
        with suppress(OSError):
            if os.path.basename(folder).lower().endswith(_LIBRARIES) or _identity(os.stat(folder)) in kept:
                return True
        parents = {os.path.dirname(folder), os.path.realpath(folder)} - {folder}
        return any(map(is_kept, parents))

    if not (files := list(files)):
        return
    protected = set(_link_targets(collection.files[0].scope.folders)) | {
        file.identity
        for file in files
        if is_kept(os.path.dirname(file.path)) or is_link(file) or (under is not None and under[file.row])
    }
    for file in files:
        file.protected = file.identity in protected


def _link_targets(folders: Iterable[bytes]) -> Iterator[tuple[int, int]]:
    """The files that symbolic links in these folders lead to. The index lists such a file under its own name only."""
    waiting = outermost(folders)
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    with suppress(OSError):
                        yield _identity(entry.stat())
                elif entry.is_dir() and not entry.name.startswith(b"."):
                    waiting.append(entry.path)


def is_link(file: File) -> bool:
    return os.path.islink(file.path)


def is_preview(file: File) -> bool:
    """Whether a file is in a photo manager's cache, and so cannot be relied on to stay."""
    *folders, _ = file.path.lower().split(os.fsencode(os.sep))
    inside = next((folders[at:] for at, name in enumerate(folders) if name.endswith(_LIBRARIES)), [])
    return any(name.endswith(_CACHES) for name in inside[:2])


def photos_of(files: Iterable[File]) -> list[Photo]:
    """Gather the files with equal bytes. A photo counts together with the film and sidecars beside it."""
    equal: dict[tuple[object, tuple[object, ...]], list[File]] = {}
    for file in files:
        content = file.fingerprint if any(file.fingerprint) else file.path
        equal.setdefault((content, _companions(file.path)), []).append(file)
    return [Photo(same, companions) for (_, companions), same in equal.items()]


def first_frame(photo: Photo) -> Frame:
    assert photo.header
    return Frame(next(read_frames(os.fsdecode(photo.file.path), 0)), photo.header)


def may_match(one: Photo, other: Photo) -> bool:
    """Whether the headers allow two photos to be copies. Two shots of a burst differ in their time."""
    ours, theirs = one.header, other.header
    if not (ours and theirs and ours.frames == theirs.frames and same_shape(ours.size, theirs.size)):
        return False
    shared = [tag for tag in _SHOT_TAGS if ours.exif.get(tag) and theirs.exif.get(tag)]
    return all(ours.exif[tag] == theirs.exif[tag] for tag in shared)


def keeper_of(one: Photo, other: Photo, read: Callable[[Photo], Frame]) -> Photo | None:
    """The photo that shows everything that the other shows, and is the better to keep; None if neither does.

    Better means more real detail, then more of the camera's metadata, then the folder that was indexed first.
    """
    try:
        detail = _detail(one, other, read) if may_match(one, other) else None
        if detail is None:
            return None
        if detail < 0 or (detail == 0 and other.preference < one.preference):
            one, other = other, one
        if abs(detail) < Detail.MORE and not other.camera_tags <= one.camera_tags:
            # A slight lead in detail gives way to the camera's metadata, unless pixels or other tags would be lost.
            if one.file.size != other.file.size or not one.camera_tags <= other.camera_tags:
                return None
            one, other = other, one
        return one if _loses_nothing(one, other) else None
    except ImageError:
        return None


def _loses_nothing(keeper: Photo, copy: Photo) -> bool:
    """Whether a keeper has all that its copy has besides pixels, and is as sure to stay."""
    assert keeper.header and copy.header
    return not (
        copy.holds_more
        or (copy.header.wide_color and not keeper.header.wide_color)
        or "GPSInfo" in copy.camera_tags - keeper.camera_tags
        or (keeper.file.disposable and not copy.file.disposable)
        or (copy.captions and not copy.captions <= keeper.captions)
    )


def is_spare(file: File, keeper: File) -> bool:
    """The last check, made on the disk: both are as they were when compared, and they are two files."""
    return not (file.protected or file.is_alias_of(keeper)) and keeper.is_unchanged() and file.is_unchanged()


def _detail(one: Photo, other: Photo, read: Callable[[Photo], Frame]) -> Detail | None:
    """The detail of `one` beside `other`, over all frames or pages, which must not contradict each other."""
    assert one.header and other.header
    same_bytes = any(one.file.fingerprint) and one.file.fingerprint == other.file.fingerprint
    if same_bytes or _differ_only_in_tags(one, other):
        return Detail.EQUAL
    if one.header.frames == 1:
        return compare(read(one), read(other))
    details = set()
    frames = (read_frames(os.fsdecode(photo.file.path), 0) for photo in (one, other))
    for ours, theirs in zip(*frames, strict=True):
        if ours.info.get("duration") != theirs.info.get("duration") or not same_shape(ours.size, theirs.size):
            return None
        if (detail := compare(Frame(ours, one.header), Frame(theirs, other.header))) is None:
            return None
        details.add(detail)
    return None if min(details) < 0 < max(details) else max(details, key=abs)


def _differ_only_in_tags(one: Photo, other: Photo) -> bool:
    """Whether two JPEGs hold the same compressed picture, as after tagging one. That needs no decoding."""
    ours, theirs = one.header, other.header
    assert ours and theirs
    looks = [(header.quantization, header.orientation, header.wide_color) for header in (ours, theirs)]
    return bool(ours.quantization) and looks[0] == looks[1] and one.untagged_hash == other.untagged_hash


def _companions(path: bytes) -> tuple[object, ...]:
    """The length of a Live Photo's film, and the fingerprint of each sidecar, such as `a.xmp` or `a.jpg.xmp`."""
    stem = os.path.splitext(path)[0]
    names = [stem + suffix for suffix in _VIDEOS + _SIDECARS] + [path + suffix for suffix in _SIDECARS]
    found: list[object] = []
    for name in names:
        if os.access(name, os.F_OK):  # Most are not there, and this raises no exception.
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(name)).st_mode):
                    found.append(status.st_size if name.endswith(_VIDEOS) else fingerprint(name))
    return tuple(found)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
