"""Simulated collections and their queries, and every alignment that a search of them comes to judge."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import cbir
from cbir.arrays import Floats, Mask
from cbir.images.selection import Selection
from cbir.keypoints import features
from cbir.keypoints.evidence import Candidate
from cbir.keypoints.features import Features
from cbir.keypoints.geometry import transform
from cbir.keypoints.matcher import Matcher
from cbir.search.keypoint_term import KeypointTerm
from fitting.verification import subjects, views
from fitting.verification.drawing import Studio, fitted, opened
from fitting.verification.views import View

_SERIES_A_COLLECTION = 80
_MEMBERS = 6  # Of a series. The last is asked for, but is not indexed.
_STRIPS = 3
_INLIERS_OF_A_REPEAT = 15
_MISPLACED = 0.1  # Of a subject's longest side: an alignment that is further from the truth is left out.
_VIEWS: dict[Callable[[View, Studio], View], int] = {
    views.snapshot: 40,
    views.edit: 14,
    views.copy: 14,
    views.scan: 18,
    views.screenshot: 6,
}
_VIEWS_OF_UNSHARED = _VIEWS | {
    views.copy: 1,
    views.scan: 6,
    views.screenshot: 10,
    views.hidden: 30,
    views.solid: 18,
}


class Mix(NamedTuple):
    """What a collection is made of."""

    series: Mapping[subjects.Series, int]
    """How often each occurs."""
    hung: Sequence[subjects.Series]
    """Those whose members are also seen together, on walls."""
    walls: int


EVERYDAY = Mix(subjects.SERIES, subjects.UNSHARED, 10)
GALLERY = Mix(
    {
        subjects.photos: 8,
        subjects.paintings: 16,
        subjects.catalogued: 4,
        subjects.covers: 20,
        subjects.framed: 20,
        subjects.lettered: 10,
        subjects.misty: 10,
        subjects.documents: 12,
    },
    (subjects.paintings, subjects.covers, subjects.framed),
    25,
)
"""More snapshots, and walls on which pictures that share a frame or a publisher are seen small."""


class Trial(NamedTuple):
    """One query, with the candidates that it should and should not match."""

    kind: str
    candidates: list[tuple[bool, Candidate]]
    """Whether each is a true match. A row may be aligned twice."""


class _Subject(NamedTuple):
    view: View
    series: int
    kind: subjects.Series


def trials(photos: Sequence[Path], mix: Mix, seed: int) -> Iterator[Trial]:
    """Those of one collection. `photos` must all show different things."""
    photos = Studio(seed, ()).sample(photos, len(photos))
    # If a query and an indexed picture were drawn with the same photo, a match would be true by accident.
    indexing, asking = Studio(seed, photos[:300]), Studio(seed + 0.5, photos[300:900])
    made = list(_subjects(photos[900:], mix, indexing))
    stored, asked = list(_stored(made, indexing)), list(_asked(made, mix, asking))
    with tempfile.TemporaryDirectory() as folder:
        term = _indexed(Path(folder, "stored"), stored)
        # `eval` and `label` ask with what an index stores, which is less than a query's pixels give.
        from_index = _indexed(Path(folder, "asked"), [view for _, view in asked[::8]])
        for number, (kind, view) in enumerate(asked):
            if number % 8:
                query = features.of_selection(Selection(view.image, None, None))
            else:
                (query,) = from_index.stored([number // 8])
            # Verification does not read the vectors, which are most of a query's size.
            lean = query._replace(vectors=np.empty(0, np.float32))
            labelled = [
                (truth, candidate._replace(query=lean))
                for candidate in _candidates(term.matcher, query)
                if (truth := _truth(made, view, stored[candidate.row], candidate)) is not None
            ]
            yield Trial(kind, labelled)


def _subjects(photos: list[Path], mix: Mix, studio: Studio) -> Iterator[_Subject]:
    for series in range(_SERIES_A_COLLECTION):
        (kind,) = studio.choices(list(mix.series), list(mix.series.values()))
        if studio.chance(0.5):  # Bring one class to the end, from where the photos are taken.
            photos.sort(key=lambda path, folder=photos[0].parent: path.parent == folder)  # type: ignore[misc]
        member = kind(studio)
        for number in range(_MEMBERS * series, _MEMBERS * (series + 1)):
            photo = opened(photos.pop())
            # The photos are small, and mostly of one object. Four together make a busy scene.
            if studio.chance(0.3):
                photo = _mosaic([photo, *(opened(photos.pop(0)) for _ in range(3))])
            yield _Subject(View(member(photo), {number: np.eye(3)}), series, kind)


def _mosaic(photos: list[Image.Image]) -> Image.Image:
    (width, height), whole = photos[0].size, photos[0].resize((2 * photos[0].width, 2 * photos[0].height))
    for at, photo in enumerate(photos):
        whole.paste(fitted(photo, (width, height)), (at % 2 * width, at // 2 * height))
    return whole


def _stored(made: list[_Subject], studio: Studio) -> Iterator[View]:
    """Most subjects as they are, some as snapshots or edits, and some as the panels of strips too."""
    for number, subject in enumerate(made, 1):
        if number % _MEMBERS:
            is_original = subject.kind not in subjects.UNSHARED or studio.chance(0.88)
            yield subject.view if is_original else studio.choice(list(_VIEWS))(subject.view, studio)
    unshared = [each.view for each in made if each.kind in subjects.UNSHARED]
    for _ in range(_STRIPS):
        yield views.strip(studio.sample(unshared, studio.randint(4, 20)), studio)


def _asked(made: list[_Subject], mix: Mix, studio: Studio) -> Iterator[tuple[str, View]]:
    for subject in made:
        ways = _VIEWS_OF_UNSHARED if subject.kind in subjects.UNSHARED else _VIEWS
        ways = {views.snapshot: 9, views.edit: 1} if subject.kind is subjects.covers else ways
        (way,) = studio.choices(list(ways), list(ways.values()))
        view = way(subject.view, studio)
        is_relit = subject.kind in subjects.PLAIN and way in (views.snapshot, views.edit)
        yield f"{subject.kind.__name__} {way.__name__}", view._replace(is_doubtful=is_relit)
    hung = [each.view for each in made if each.kind in mix.hung]
    for layout in [views.wall] * mix.walls + [views.strip]:
        yield f"several {layout.__name__}", layout(studio.sample(hung, studio.randint(4, 16)), studio)


def _indexed(folder: Path, pictures: list[View]) -> KeypointTerm:
    folder.mkdir()
    for row, view in enumerate(pictures):
        view.image.save(folder / f"{row:05}.jpg", quality=92)
    cbir.build_index(folder, file := folder.with_suffix(".h5"), "keypoints", jobs=1)
    return KeypointTerm(cbir.open_index(file).collection)


def _candidates(matcher: Matcher, query: Features, among: Mask | None = None) -> list[Candidate]:
    """All that a search judges if it accepts none. So they do not depend on the model that is being replaced."""
    seen: list[Candidate] = []

    def record(candidate: Candidate) -> bool:
        seen.append(candidate)
        return False

    matcher.search(query, among, exhaustive=False, is_match=record)
    return seen


def _truth(made: list[_Subject], asked: View, stored: View, candidate: Candidate) -> bool | None:
    """Whether an alignment is a true match, or None if it is neither clearly true nor clearly false."""
    if not (both := asked.places.keys() & stored.places):
        kin = {made[number].series for number in asked.places} & {
            made[number].series for number in stored.places
        }
        return (
            None
            if asked.is_part and any(made[_MEMBERS * each].kind not in subjects.UNSHARED for each in kin)
            else False
        )

    if asked.is_doubtful:
        return None

    def in_subject(view: View, points: Floats, number: int) -> Floats:
        pixels = transform(np.linalg.inv(view.places[number]), points * max(view.image.size))
        return pixels / max(made[number].view.image.size)

    alignment = candidate.alignment
    ours = candidate.query.frames.points[alignment.keypoints]
    errors = (
        abs(in_subject(asked, ours, each) - in_subject(stored, alignment.points, each)) for each in both
    )
    return any(np.median(each) < _MISPLACED for each in errors) or None


def distinct(folder: Path) -> list[Path]:
    """The photos in a folder, less any two that may show one thing: a second copy, or another stop sign.

    Those are told by a plain count of inliers, which errs on the side of leaving photos out.
    """
    with tempfile.TemporaryDirectory() as scratch:
        cbir.build_index(folder, file := Path(scratch, "photos.h5"), "keypoints", jobs=1)
        index = cbir.open_index(file)
        term, repeated = KeypointTerm(index.collection), set()
        for row, query in enumerate(term.stored(range(len(index)))):
            for candidate in _candidates(term.matcher, query, np.arange(len(index)) > row):
                if len(candidate.alignment.points) >= _INLIERS_OF_A_REPEAT:
                    repeated |= {row, candidate.row}
        return [Path(path) for row, path in enumerate(index.paths) if row not in repeated]
