"""The groups of `cbir duplicates`: each file to keep, with the files that it makes spare."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from cbir import threads
from cbir.arrays import Ints, Mask
from cbir.copies.bursts import find_bursts
from cbir.copies.candidates import Space, linked_sets, map_sets
from cbir.copies.files import Disk, File
from cbir.copies.indexed import Indexed
from cbir.copies.keepers import Verdict, choose_keepers, photos_of
from cbir.copies.proof import still_holds
from cbir.copies.protection import is_preview, protect
from cbir.copies.results import Copy, Group
from cbir.copies.similar import similar_sets
from cbir.errors import UsageError
from cbir.paths import PathLike, shown
from cbir.progress import progress_bar
from cbir.search.collection import Collection
from cbir.search.scan import measure
from cbir.text import counted

_log = logging.getLogger("cbir")


def find_groups(
    collection: Collection,
    method: str | None = None,
    metric: str | None = None,
    *,
    threshold: float | None = None,
    similar: bool = False,
    bursts: bool = False,
    keep: Sequence[PathLike] = (),
    among: Mask | None = None,
    progress: bool = False,
) -> list[Group]:
    """The groups of copies in an index, or `among` some of its rows.

    With `similar` or a `threshold`, look-alikes join them. With `bursts`, the groups are the bursts instead.
    """
    wants_similar = similar or threshold is not None
    if bursts and wants_similar:
        raise UsageError("--bursts goes with neither --similar nor --threshold")
    indexed, space = Indexed(collection), Space(collection, method, metric, threshold)
    among = collection.searched([space.descriptor], among)
    rows = np.arange(len(collection)) if among is None else np.flatnonzero(among)
    if bursts:
        return _bursts(indexed, space, rows, keep, progress)

    sets = _look_alikes(indexed, space, rows, progress)
    if not wants_similar:
        rows = np.concatenate([np.arange(0), *sets])
    files = _usable_files(indexed, rows, keep)
    spare, refused = _verdicts(
        [[files[row] for row in some.tolist() if row in files] for some in sets], progress
    )

    heads: list[list[int]] = []  # For each group, the rows that stay.
    without_file = rows[~indexed.has_file[rows]]
    if wants_similar:
        going = {verdict.copy for some in spare.values() for verdict in some}
        staying = {file.identity: row for row, file in files.items() if file not in going}
        others = np.union1d(np.fromiter(staying.values(), np.intp), without_file)
        heads = [some.tolist() for some in similar_sets(collection, space, similar, others, progress)]
        if similar:
            _add_refused(heads, refused, set(staying.values()))
            heads = [sorted(some, key=collection.records["damaged"].item) for some in heads]
    elif len(without_file):
        _log.warning("left out %s with no file to check; try --threshold", counted(len(without_file), "row"))
    if not similar and (count := sum(not verdict.copy.protection for verdict in refused.values())):
        _log.warning("%s the same picture as another but must stay; --similar says why", _have(count))
    grouped = set(chain(*heads))
    heads += [[row] for row in spare if row not in grouped]
    reasons = dict.fromkeys(grouped, "it looks like the first, but may be an edit or another shot")
    reasons |= {some[0]: "it is the likeliest original" for some in heads}
    reasons |= {row: some[0].merit for row, some in spare.items()}
    reasons |= {row: verdict.reason for row, verdict in refused.items()}
    return [_group(indexed, space, some, files, spare, reasons) for some in sorted(heads)]


def _have(count: int) -> str:
    return f"{counted(count, 'file')} {'has' if count == 1 else 'have'}"


def _bursts(
    indexed: Indexed, space: Space, rows: Ints, keep: Sequence[PathLike], progress: bool
) -> list[Group]:
    """A group for each burst. Files with equal bytes count as one shot."""
    files = _usable_files(indexed, rows, keep)
    shots = {file.fingerprint or file.identity: row for row, file in reversed(files.items())}
    found = find_bursts(indexed.collection, np.array(sorted(shots.values()), np.intp), progress)
    reasons = {row: "it is a less sharp shot of the same moment" for burst in found for row in burst}
    reasons |= {burst[0]: "it is the sharpest shot" for burst in found}
    return [_group(indexed, space, burst, files, {}, reasons) for burst in found]


def _look_alikes(indexed: Indexed, space: Space, rows: Ints, progress: bool) -> list[Ints]:
    """Sets of those rows that are joined by equal bytes, or by near vectors and one shape."""
    fingerprints = indexed.fingerprints[rows]
    _, firsts, content = np.unique(fingerprints.view("V16").ravel(), return_index=True, return_inverse=True)
    first_equal = np.where(fingerprints.any(axis=1), rows[firsts[content]], rows)
    distinct = rows[first_equal == rows]
    with progress_bar(len(distinct), "vectors", progress) as advance:
        links = chain([(rows, first_equal)], space.links_among(distinct, advance))
        return linked_sets(len(indexed.collection), links)


def _usable_files(indexed: Indexed, rows: Ints, keep: Sequence[PathLike]) -> dict[int, File]:
    """The files of those rows that can be kept or removed, by row."""
    rows = rows[indexed.has_file[rows]]
    found = indexed.files(rows.tolist(), Disk(indexed.roots))
    indexed.report_left_out(row for row in rows.tolist() if row not in found)
    files = {row: file for row, file in found.items() if file.row == row}
    protect(list(files.values()), indexed, keep)
    return {row: file for row, file in files.items() if not (file.is_link or is_preview(file))}


def _verdicts(sets: list[list[File]], progress: bool) -> tuple[dict[int, list[Verdict]], dict[int, Verdict]]:
    """For each keeper's row, its spare files. And for the row of each copy that stays, the reason."""
    sets = [files for files in sets if len(files) > 1]
    intact = _read_again([file for files in sets for file in files], progress)
    gathered = [photos_of(filter(intact.__contains__, files)) for files in sets]
    photos = [photos for photos, _ in gathered if photos]
    with progress_bar(2 * sum(map(len, photos)), "steps", progress) as advance:
        verdicts = list(chain(*map_sets(lambda at: choose_keepers(photos[at], advance), photos)))
    spare, refused = defaultdict(list), {}
    for verdict in chain(verdicts, *(some for _, some in gathered)):
        if not verdict.is_spare:
            refused[verdict.copy.row] = verdict
        elif still_holds(verdict.copy, verdict.keeper):
            spare[verdict.keeper.row].append(verdict)
    going = {verdict.copy.row for some in spare.values() for verdict in some}
    return spare, {
        row: verdict
        for row, verdict in refused.items()
        if row not in going and verdict.copy.identity != verdict.keeper.identity
    }


def _read_again(files: list[File], progress: bool) -> set[File]:
    """The files that still have the bytes that were indexed. Each of the others is named."""
    intact = set()
    with progress_bar(len(files), "files", progress) as advance:
        for file, is_intact in zip(
            files, threads.parallel_map(lambda file: file.is_intact, files), strict=True
        ):
            if is_intact:
                intact.add(file)
            else:
                problem = (
                    "its bytes have changed though its times have not"
                    if file.content
                    else "it cannot be read"
                )
                _log.warning("left out %s, which may be damaged: %s", file, problem)
            advance(1)
    return intact


def _add_refused(heads: list[list[int]], refused: Mapping[int, Verdict], staying: set[int]) -> None:
    """Put each copy that stays into the group of the file that it is a copy of, unless both are in groups."""
    group_of = {row: some for some in heads for row in some}
    for verdict in refused.values():
        pair = [verdict.keeper.row, verdict.copy.row]
        if staying.issuperset(pair) and (new := [row for row in pair if row not in group_of]):
            if (group := group_of.get(pair[0]) or group_of.get(pair[1])) is None:
                heads.append(group := [])
            group += new
            group_of |= dict.fromkeys(new, group)


def _group(
    indexed: Indexed,
    space: Space,
    heads: list[int],
    files: Mapping[int, File],
    spare: Mapping[int, list[Verdict]],
    reasons: Mapping[int, str],
) -> Group:
    """The group of some files that stay, each followed by the files that it makes spare."""
    verdicts = {verdict.copy.row: verdict for head in heads for verdict in spare.get(head, ())}
    rows = [row for head in heads for row in (head, *(verdict.copy.row for verdict in spare.get(head, ())))]
    paths = dict(zip(rows, shown(map(indexed.collection.path, rows)), strict=True))
    vectors = space.matrix[np.array(rows)]
    distances = measure(space.metric, vectors.values.T[:1], vectors)[0].tolist()
    copies, first = list[Copy](), files.get(rows[0])
    for row, distance in zip(rows, distances, strict=True):
        record, file, verdict = indexed.collection.record(row), files.get(row), verdicts.get(row)
        identical = bool(file and first and (file is first or file.has_same_bytes(first)))
        protection = file.protection if file else None
        copy = Copy(
            paths[row],
            width=int(record["width"]),
            height=int(record["height"]),
            bytes=int(record["size"]),
            distance=0.0 if identical else distance,  # Without rounding errors.
            identical=identical,
            status="spare" if verdict else "similar" if copies else "keep",
            keeper=paths[verdict.keeper.row] if verdict else None,
            protected=bool(protection),
            reason=verdict.reason if verdict else protection or reasons[row],
        )
        copies.append(copy)
    return Group(copies)
