"""A picture's numbered Blobworld regions, and queries by chosen ones."""

import ast
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Bytes, Vector
from cbir.descriptors import Descriptor
from cbir.descriptors.base import WORKING_SIZE
from cbir.descriptors.blobworld import blob_record, segmented
from cbir.errors import UsageError
from cbir.images.decode import ImageLike, load, load_sizes
from cbir.metrics.blobworld import BLOB, MOST_BLOBS, MOST_CLAUSES

Clauses = set[frozenset[int]]
"""An "or" of clauses, each an "and" of blobs' numbers."""

_LONGEST_CHOICE = 200  # Characters.


class Blob(NamedTuple):
    """A region: its share of the picture, its mean colour as `#rrggbb`, and its box in full-size, upright pixels."""

    number: int
    area: float
    color: str
    left: int
    top: int
    width: int
    height: int


class Segmentation(NamedTuple):
    """A picture's blobs, the largest first, and where they lie."""

    blobs: list[Blob]
    labels: Bytes
    """The (H, W) number of each pixel's blob, or 0 for none, in the picture reduced to at most 128 pixels."""

    def labels_at(self, size: tuple[int, int]) -> Bytes:
        """`labels` for a copy of the picture with this width and height."""
        return np.asarray(Image.fromarray(self.labels).resize(size, Image.Resampling.NEAREST))


def segment(image: ImageLike) -> Segmentation:
    """Blobworld's regions of a picture, with the numbers by which `Index.search(image, blobs=...)` chooses them."""
    pictures, full_size, _ = load_sizes(image, [WORKING_SIZE])
    picture = pictures[WORKING_SIZE]
    labels, scale, blobs = segmented(picture), np.divide(full_size, picture.image.size), []
    for number in range(1, labels.max() + 1):
        inside = labels == number
        places = np.argwhere(inside)[:, ::-1]
        start, stop = np.rint([places.min(axis=0) * scale, (places.max(axis=0) + 1) * scale]).astype(int)
        color = picture.planes[:, inside].mean(axis=1).round().astype(np.uint8).tobytes().hex()
        blobs.append(Blob(number, float(inside.mean()), f"#{color}", *np.r_[start, stop - start].tolist()))
    return Segmentation(blobs, labels)


def read_choice(choice: str | int) -> Clauses:
    """The clauses of a choice such as `1 and (2 or 3)`."""
    text = " ".join(str(choice).lower().split())
    wrong = UsageError(f"choose blobs by their numbers, as in '2' or '1 and (2 or 3)', not {text[:40]!r}")

    def clauses(node: ast.expr) -> Clauses:
        match node:
            case ast.Constant(value=int(number)) if not isinstance(number, bool):
                return {frozenset([number])}
            case ast.BoolOp(op=ast.Or(), values=values):
                found = set().union(*map(clauses, values))
            case ast.BoolOp(op=ast.And(), values=values):
                found = {frozenset()}
                for value in values:
                    found = _limited({one | other for one, other in product(found, clauses(value))})
            case _:
                raise wrong
        return _limited(found)

    if len(text) > _LONGEST_CHOICE or set(text) - set("0123456789 ()andor"):
        raise wrong
    try:
        return clauses(
            ast.parse(text.replace("and", " and ").replace("or", " or ").strip(), mode="eval").body
        )
    except SyntaxError:
        raise wrong from None


def _limited(clauses: Clauses) -> Clauses:
    if len(clauses) > MOST_CLAUSES:
        raise UsageError(f"that choice of blobs has more than {MOST_CLAUSES} alternatives; make it simpler")
    return clauses


def blob_vector(image: ImageLike, choice: str | int, descriptor: Descriptor, size: int) -> Vector:
    """The (D,) query for some of a picture's blobs. They are those of `segment`, whatever the index's `size`."""
    if descriptor.family.name != "blobworld":
        raise UsageError(f"{descriptor.name} cannot search by blobs; use -d blobworld")
    clauses, found = read_choice(choice), segment(image)
    picture = descriptor.lit(load(image, size))
    labels, records = found.labels_at(picture.image.size), np.zeros(MOST_BLOBS, BLOB)
    for record, number in enumerate(sorted(frozenset[int]().union(*clauses))):
        if not 1 <= number <= len(found.blobs):
            raise UsageError(
                f"there is no blob {number} in a picture with {len(found.blobs)}; see them with: cbir blobs IMAGE"
            )
        if not (inside := labels == number).any():
            raise UsageError(f"blob {number} is too small for an index of {size} pixels")
        records[record] = blob_record(picture, inside)
        records["clauses"][record] = sum(1 << bit for bit, clause in enumerate(clauses) if number in clause)
    return records.view(np.float64).astype(np.float32)


def chosen_only(image: ImageLike, choice: str | int, size: int) -> Image.Image:
    """The picture, dimmed outside the chosen blobs."""
    shown = load(image, size).image
    chosen = np.isin(segment(image).labels_at(shown.size), list(frozenset[int]().union(*read_choice(choice))))
    return Image.composite(shown, shown.point(lambda level: level // 4), Image.fromarray(chosen))
