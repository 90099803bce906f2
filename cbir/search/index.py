"""An open index: the Python interface to searching."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import numpy as np

from cbir.arrays import Array, Floats
from cbir.errors import CbirError, ImageError, UsageError, unknown
from cbir.images.decode import ImageLike
from cbir.models import Weights, model_folders
from cbir.paths import PathLike, index_path, listed, shown
from cbir.search.collection import Collection
from cbir.search.method import default_descriptor, default_method, read_method, stored_name
from cbir.search.query import ExampleLike, Query, several
from cbir.search.results import Hit, Neighbors
from cbir.search.searcher import Searcher
from cbir.store.reader import open_alike

if TYPE_CHECKING:
    from cbir.copies.results import Finding, Group, Transfer
    from cbir.images.selection import Point, Region
    from cbir.search.labels import Labelling
    from cbir.search.matching import Match

_SEARCHERS_KEPT = 16  # Some hold a fitted metric, such as a D×D matrix, which takes a pass over the rows.


class SearchOptions(TypedDict, total=False):
    metric: str | None
    """The metric of the terms that name none."""
    fusion: str
    """`gauss` (the default) or `raw`."""
    rerank: str | None
    """`expand` or `diffusion`."""
    include_self: bool
    """Keep the query's own file, and liked and unliked files, in the results."""
    under: PathLike | Iterable[PathLike] | None
    """Give only images in these folders."""
    max_distance: float | None


def open_index(
    index: PathLike | Iterable[PathLike] | None = None,
    *,
    weights: Weights = None,
) -> "Index":
    """Open an index for searching, or several as one. The default is `$CBIR_INDEX`, or else `cbir.h5`.

    `weights` names folders that hold local copies of pretrained models, which are used in place of a download.
    """
    files = open_alike([index_path(None)] if index is None else listed(index))
    return Index(Collection(files, model_folders(weights)))


class Index:
    """A snapshot of an index: an update of the file does not disturb it. Threads may share it."""

    def __init__(self, collection: Collection) -> None:
        self._open: Collection | None = collection
        self._searchers = lru_cache(_SEARCHERS_KEPT)(_searcher)
        self._paths: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self.collection)

    def close(self) -> None:
        """Let go of the file. Arrays from `vectors` stay valid."""
        self._open = None
        self._searchers.cache_clear()

    @property
    def collection(self) -> Collection:
        """The open files, for cbir's other packages."""
        if self._open is None:
            raise CbirError("the index is closed")
        return self._open

    @property
    def paths(self) -> list[str]:
        """The images in row order: by path, one index file after another. Each opens from the current folder."""
        if (here := os.getcwd()) not in self._paths:
            self._paths = {here: shown(self.collection.paths())}
        return self._paths[here]

    @property
    def descriptors(self) -> list[str]:
        return list(self.collection.descriptors)

    @property
    def roots(self) -> list[str]:
        """The absolute folders below which the images lie."""
        roots = {root for file in self.collection.files for root in file.catalogue.roots}
        return [os.path.normpath(os.fsdecode(root)) for root in sorted(roots)]

    @property
    def skipped(self) -> dict[str, str]:
        """The files that could not be indexed, and why."""
        skips = (file.skipped for file in self.collection.files)
        return {
            path: why for files, reasons in skips for path, why in zip(shown(files), reasons, strict=True)
        }

    def vectors(self, descriptor: str | None = None) -> Floats:
        """A read-only N×D view of a descriptor's matrix; a copy, if several files are open."""
        stored = self.collection.vector_descriptors
        name = stored_name(descriptor or default_descriptor(stored or self.descriptors), self.collection)
        if name not in stored:
            raise UsageError(f"{name} is not one vector for each picture, so it has no matrix")
        matrices = self.collection.matrices(name)
        return (matrices[0].values if len(matrices) == 1 else np.hstack([each.values for each in matrices])).T

    def row_of(self, path: PathLike) -> int | None:
        """The row of the file that `path` leads to, under any of its names."""
        return next(iter(self.collection.rows_of(path)), None)

    def searcher(
        self,
        method: str | None = None,
        metric: str | None = None,
        *,
        fusion: str = "gauss",
        rerank: str | None = None,
        queries: Sequence[Query] = (),
    ) -> Searcher:
        """A method, ready for any number of queries. Without one, the method that best suits `queries`."""
        method = default_method(self.collection, queries) if method is None else method
        if not isinstance(method, str):
            raise UsageError(f"a method is text, such as 'hsv166/l1', not {method!r}")
        return self._searchers(self.collection, method, metric, fusion, rerank)

    def search(
        self,
        image: ExampleLike | Query | None = None,
        method: str | None = None,
        k: int = 10,
        *,
        region: "Region | None" = None,
        mask: ImageLike | None = None,
        at: "Point | None" = None,
        color: str | None = None,
        like: ExampleLike | Iterable[ExampleLike] = (),
        unlike: ExampleLike | Iterable[ExampleLike] = (),
        text: str | None = None,
        not_text: str | Sequence[str] = (),
        **options: Unpack[SearchOptions],
    ) -> list[Hit]:
        """The k images closest to an image or a 1-D vector. See `Query` for the other ways to ask."""
        if not isinstance(image, Query):
            image = Query(image, region, mask, at, color, like, unlike, text, not_text)
        return self.search_many([image], method, k, **options)[0]

    def search_many(
        self,
        images: Iterable[ExampleLike | Query],
        method: str | None = None,
        k: int = 10,
        **options: Unpack[SearchOptions],
    ) -> list[list[Hit]]:
        """`search` for many images, vectors (such as a Q×D array) or `Query` objects, much faster than one by one."""
        queries = _queries(images)
        searcher = self._searcher_for(method, queries, options)
        answers = []
        for hits in searcher.search(
            queries,
            k,
            include_self=options.get("include_self", False),
            under=listed(options.get("under") or ()),
            max_distance=options.get("max_distance"),
        ):
            if isinstance(hits, ImageError):
                raise hits
            answers.append(hits)
        return answers

    def nearest(
        self,
        queries: Array | Iterable[ExampleLike | Query],
        method: str | None = None,
        k: int = 10,
        **options: Unpack[SearchOptions],
    ) -> Neighbors:
        """`search_many` with arrays as its result: the (Q, k) `rows` and `distances`. It looks at no hit's file.

        It is fastest when `queries` is a (Q, D) array of vectors or a (Q,) array of rows.
        """
        is_rows = isinstance(queries, np.ndarray) and queries.ndim == 1 and queries.dtype.kind in "iu"
        given = np.asarray(queries) if is_rows or _is_matrix(queries) else _queries(queries)
        return self._searcher_for(
            method, given if isinstance(given, list) else _queries(given[:1]), options
        ).nearest(
            given,
            k,
            include_self=options.get("include_self", False),
            under=listed(options.get("under") or ()),
            max_distance=options.get("max_distance"),
        )

    def label(
        self,
        examples: PathLike | Mapping[Any, Any] | None = None,
        method: str | None = None,
        metric: str | None = None,
        *,
        names: str | Iterable[str] | None = None,
        label_column: str | None = None,
        min_confidence: float = 0,
        under: PathLike | Iterable[PathLike] | None = None,
        progress: bool = False,
    ) -> "Labelling":
        """A list with a `Label(path, label, confidence)` for every picture.

        `examples` is a file of labels, `folders`, or a mapping from paths to labels. Without examples, `names`
        gives the labels as words, in a list or separated by commas.
        """
        from cbir.search.labels import Request, label_by_examples, label_by_names

        if (examples is None) == (names is None):
            raise UsageError("give either labelled examples (-g) or the labels' names (--names)")
        request = Request(self.collection, method, metric, min_confidence, listed(under or ()))
        if examples is None:
            return label_by_names(request, names.split(",") if isinstance(names, str) else list(names or ()))
        from cbir.evaluation import read_labels

        return label_by_examples(request, read_labels(self, examples, label_column), progress)

    def match(
        self,
        image: ImageLike,
        k: int | None = None,
        *,
        region: "Region | None" = None,
        under: PathLike | Iterable[PathLike] | None = None,
        include_self: bool = False,
    ) -> "list[Match]":
        """The indexed pictures that verifiably share an area with an image, the most matching points first."""
        (hits,) = self.match_each([image], k, region=region, under=under, include_self=include_self)
        if isinstance(hits, ImageError):
            raise hits
        return hits

    def match_each(
        self,
        images: Iterable[ImageLike],
        k: int | None = None,
        *,
        region: "Region | None" = None,
        under: PathLike | Iterable[PathLike] | None = None,
        include_self: bool = False,
    ) -> "Iterator[list[Match] | ImageError]":
        """`match` for many images, on all cores. An image that cannot be read gives its error in place of hits."""
        from cbir.search.matching import match

        folders = listed(under or ())
        return match(
            self.collection, several(images), k, region=region, under=folders, include_self=include_self
        )

    def duplicates(
        self,
        method: str | None = None,
        metric: str | None = None,
        *,
        threshold: float | None = None,
        similar: bool = False,
        bursts: bool = False,
        keep: PathLike | Iterable[PathLike] = (),
        under: PathLike | Iterable[PathLike] = (),
        progress: bool = False,
    ) -> "list[Group]":
        """Groups of copies: a file to keep, then the files that it makes spare. Nothing in `keep` is spare.

        With `similar` or a `threshold`, edits and look-alikes join the groups too. `Group.spare` never lists them.
        With `bursts`, the groups are shots of one moment instead, the sharpest first. `under` limits the search to
        some folders.
        """
        from cbir.copies.groups import find_groups

        return find_groups(
            self.collection,
            method,
            metric,
            threshold=threshold,
            similar=similar,
            bursts=bursts,
            keep=listed(keep),
            among=self.collection.under(listed(under)),
            progress=progress,
        )

    def move_spare(
        self,
        groups: "Iterable[Group]",
        folder: PathLike,
        *,
        files: Iterable[PathLike] | None = None,
        progress: bool = False,
    ) -> "list[Transfer]":
        """Move the spare files of some groups, or those of them among `files`, and their companions to a folder.

        Each is checked against its keeper just before. `cbir.move_back(folder)` undoes it.
        """
        from cbir.copies.moving import move_spare

        return move_spare(
            self.collection, groups, folder, files if files is None else listed(files), progress
        )

    def diff(
        self,
        places: PathLike | Iterable[PathLike],
        method: str | None = None,
        metric: str | None = None,
        *,
        files: Iterable[PathLike] = (),
        progress: bool = False,
    ) -> "list[Finding]":
        """For each picture and video in some folders or files, whether it would be spare beside an indexed file."""
        from cbir.copies.diff import diff

        return diff(self.collection, listed(places), files, method, metric, progress=progress)

    def _searcher_for(self, method: str | None, queries: Sequence[Query], options: SearchOptions) -> Searcher:
        if wrong := options.keys() - SearchOptions.__annotations__:
            raise unknown("option", min(wrong), SearchOptions.__annotations__)
        metric, fusion, rerank = options.get("metric"), options.get("fusion", "gauss"), options.get("rerank")
        return self.searcher(method, metric, fusion=fusion, rerank=rerank, queries=queries)


def _searcher(
    collection: Collection, method: str, metric: str | None, fusion: str, rerank: str | None
) -> Searcher:
    return Searcher(collection, read_method(method, collection, metric, fusion), rerank)


def _is_matrix(given: object) -> bool:
    """Where many queries are expected, a 2-D array holds one vector a line."""
    return isinstance(given, np.ndarray) and given.ndim == 2


def _queries(given: Iterable[ExampleLike | Query]) -> list[Query]:
    items = given if _is_matrix(given) else several(given)
    return [item if isinstance(item, Query) else Query(item) for item in items]
