"""`diff` for videos, and for pictures that cbir does not read. They are looked for by their bytes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from cbir import threads
from cbir.copies.companions import is_video
from cbir.copies.files import Disk, File
from cbir.copies.keepers import Verdict, judge_equal
from cbir.copies.protection import is_preview
from cbir.files.scope import Scope
from cbir.files.walk import Walk
from cbir.images.decode import open_file
from cbir.progress import progress_bar

_START = 1 << 16  # Bytes. A camera cuts a long recording into parts of one length, which differ early.


def judge_videos(
    videos: Sequence[File],
    scopes: Sequence[Scope],
    disk: Disk,
    is_given: Callable[[File], bool],
    progress: bool,
) -> dict[File, Verdict]:
    """The verdict on each video that has an equal, under any name, in the folders that these scopes take in."""
    if not videos:
        return {}
    lengths, by_length = {video.status.st_size for video in videos}, defaultdict(list)
    folders = [folder for scope in scopes for folder in Walk(scope).folders()]
    for path in {folder.path + name for folder in folders for name in filter(is_video, folder.others)}:
        with suppress(OSError):
            file = disk.file(path)
            if file.status.st_size in lengths and not (file.is_link or is_given(file) or is_preview(file)):
                by_length[file.status.st_size].append(file)

    start = cache(_start)

    def judge(video: File) -> Verdict | None:
        refusal = None
        for other in sorted(by_length.get(video.status.st_size, ()), key=lambda file: file.path):
            if start(video) == start(other) and video.has_same_bytes(other):
                if (verdict := judge_equal(video, other)).is_spare:
                    return verdict
                refusal = refusal or verdict
        return refusal

    verdicts: dict[File, Verdict] = {}
    with progress_bar(len(videos), "videos", progress) as advance:
        for video, verdict in zip(videos, threads.parallel_map(judge, videos), strict=True):
            verdicts |= {video: verdict} if verdict else {}
            advance(1)
    return verdicts


def _start(file: File) -> int | None:
    """A hash of a file's first bytes."""
    with suppress(OSError, ValueError), open_file(file.path) as opened:
        return hash(opened.read(_START))
    return None
