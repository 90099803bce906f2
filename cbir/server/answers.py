"""The requests that search or decode. They run in a worker, each on one snapshot of the index."""

import io
from typing import Any

import msgspec
from PIL import Image

from cbir.analysis.kinds import KINDS
from cbir.api import Index, SearchOptions
from cbir.errors import ImageError, UsageError
from cbir.images.decode import load
from cbir.images.selection import parse_places
from cbir.report.records import group_record, hit_record, match_record
from cbir.search.filters import Filters
from cbir.search.query import Query, as_examples
from cbir.server import requests
from cbir.server.commands import command
from cbir.server.lookup import example_of, filters_of, folders_of, labels_of, pixels_of
from cbir.server.requests import Raw, parse

Json = dict[str, Any]


def search(index: Index, raw: Raw) -> Json:
    asked, collection = parse(requests.Search, raw), index.collection
    image = None if asked.image is None else example_of(collection, asked.image)
    if isinstance(asked.image, str) and any(
        part is not None for part in (asked.region, asked.mask, asked.at, asked.blobs)
    ):
        image = pixels_of(collection, asked.image)
    query = Query(
        image,
        region=_places(asked.region, "X,Y,W,H"),
        mask=None if asked.mask is None else pixels_of(collection, asked.mask),
        at=_places(asked.at, "X,Y"),
        color=asked.color,
        like=[example_of(collection, each) for each in as_examples(asked.like)],
        unlike=[example_of(collection, each) for each in as_examples(asked.unlike)],
        text=asked.text,
        not_text=asked.not_text,
        blobs=asked.blobs,
        relative=asked.relative,
    )
    options: Any = {
        name: getattr(asked, name) for name in SearchOptions.__annotations__.keys() - Filters.__annotations__
    }
    method, (hits,) = index.search_each(
        [query], asked.method, asked.k, **options, **filters_of(collection, asked)
    )
    if isinstance(hits, ImageError):
        raise hits
    values = collection.columns.records(
        [hit.row for hit in hits], collection.columns.all_named(asked.columns)
    )
    name = _name(asked.image or asked.text or asked.color or as_examples(asked.like)[0])
    return {
        "hits": [hit_record(name, rank, hit, values[rank - 1]) for rank, hit in enumerate(hits, 1)],
        "method": method,
        "command": command("query", asked, collection),
    }


def match(index: Index, raw: Raw) -> Json:
    asked, collection = parse(requests.Match, raw), index.collection
    hits = index.match(
        pixels_of(collection, asked.image),
        asked.k,
        region=_places(asked.region, "X,Y,W,H"),
        include_self=asked.include_self,
        **filters_of(collection, asked),
    )
    return {
        "hits": [match_record(_name(asked.image), rank, hit) for rank, hit in enumerate(hits, 1)],
        "command": command("match", asked, collection),
    }


def duplicates(index: Index, raw: Raw) -> Json:
    asked, collection = parse(requests.Duplicates, raw), index.collection
    groups = index.duplicates(similar=asked.similar, bursts=asked.bursts, **filters_of(collection, asked))
    return {
        "groups": [group_record(group) for group in groups],
        "command": command("duplicates", asked, collection),
    }


def group(index: Index, raw: Raw) -> Json:
    asked, collection = parse(requests.Group, raw), index.collection
    grouping = index.group(asked.by, asked.n, asked.method, **filters_of(collection, asked))
    return {
        "pictures": [member._asdict() for member in grouping],
        "periods": grouping.periods,
        "method": grouping.method or None,
        "command": command("group", asked, collection),
    }


def audit(index: Index, raw: Raw) -> Json:
    asked, collection = parse(requests.Audit, raw), index.collection
    # With `split`, these are values of a column.
    train, test = (
        each if asked.split else folders_of(collection, each) for each in (asked.train, asked.test)
    )
    filters = filters_of(collection, msgspec.structs.replace(asked, under=None))
    if (
        asked.under is not None and asked.under != []
    ):  # As folders, which also cover the files that could not be indexed.
        filters["under"] = folders_of(collection, asked.under)
    found = index.audit(
        labels_of(collection, asked.labels),
        asked.method,
        train=train,
        test=test,
        split=asked.split,
        **filters,
    )
    return {
        "findings": [problem._asdict() for problem in found],
        "kinds": KINDS,
        "method": found.method,
        "has_split": found.has_split,
        "has_labels": found.has_labels,
        "command": command("audit", asked, collection),
    }


def blobs(index: Index, raw: Raw) -> Json:
    from cbir.search.blobs import segment

    found = segment(pixels_of(index.collection, parse(requests.OnePicture, raw).image))
    return {"blobs": [blob._asdict() for blob in found.blobs], "labels": found.labels.tolist()}


def picture(index: Index, raw: Raw) -> bytes:
    asked = parse(requests.Rendering, raw)
    # Copies are compared at full size, where this compression must not hide their own.
    return jpeg(pixels_of(index.collection, asked.image), asked.size, 90 if asked.size else 98)


def jpeg(source: str | bytes, size: int, quality: int) -> bytes:
    """A picture of any format as an upright sRGB JPEG, without its metadata."""
    return encoded(load(source, size).image, quality)


def encoded(image: Image.Image, quality: int) -> bytes:
    if max(image.size) > requests.LONGEST_JPEG:
        raise UsageError("that picture is too long for a JPEG; give a `size`")
    image.info, stream = {}, io.BytesIO()
    image.save(stream, "JPEG", quality=quality, subsampling=0 if quality >= 90 else 2)
    return stream.getvalue()


def _places(given: str | list[float | str] | None, names: str) -> Any:
    if given is None:
        return None
    return parse_places(given if isinstance(given, str) else ",".join(map(str, given)), names)


def _name(example: object) -> str:
    """What records call a query. As on the command line, that is "-" for one that came as data."""
    return example if isinstance(example, str) else "-"
