"""`diff` for videos, and for pictures that cbir does not read. They are looked for by their bytes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from cbir import threads
from cbir.copies.companions import is_video
from cbir.copies.files import Disk, File, entries_below
from cbir.copies.keepers import Verdict, judge_equal
from cbir.copies.protection import is_preview
from cbir.images.decode import open_file
from cbir.paths import outermost
from cbir.progress import progress_bar

_START = 1 << 16  # Bytes. A camera cuts a long recording into parts of one length, which differ early.


def judge_videos(
    videos: Sequence[File], disk: Disk, is_given: Callable[[File], bool], progress: bool
) -> dict[File, Verdict]:
    """The verdict on each video that has an equal, under any name, anywhere in the indexed folders."""
    if not videos:
        return {}
    lengths, by_length = {video.status.st_size for video in videos}, defaultdict(list)
    for entry in entries_below(outermost(disk.roots), {}):
        with suppress(OSError):
            if is_video(entry.name) and entry.is_file(follow_symlinks=False):
                length = entry.stat().st_size
                if length in lengths and not (is_given(file := disk.file(entry.path)) or is_preview(file)):
                    by_length[length].append(file)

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
