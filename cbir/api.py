"""`Index`, the Python interface to an open index. Its methods delegate to the other packages."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from cbir.arrays import Array, Floats, Ints, Mask, both
from cbir.errors import CbirError, ImageError, UsageError, unknown
from cbir.files.audience import audience_of
from cbir.images.decode import ImageLike
from cbir.models import Weights, model_folders
from cbir.outputs import Guarded, replacing
from cbir.paths import PathLike, as_list, index_to_read
from cbir.search.collection import Collection
from cbir.search.filters import Filters, select
from cbir.search.method import default_descriptor, default_method, read_method
from cbir.search.query import ExampleLike, Query, as_examples
from cbir.search.results import Hit, Neighbors
from cbir.search.searcher import Searcher, checked_k
from cbir.store.reader import read_alike

if TYPE_CHECKING:
    from cbir.analysis.audit import Audit
    from cbir.analysis.groups import Grouping
    from cbir.analysis.labels import Labelling
    from cbir.analysis.ratings import Ratings
    from cbir.copies.results import Finding, Group, Transfer
    from cbir.images.selection import Point, Region
    from cbir.search.columns import Names
    from cbir.search.eigenimages import Reconstruction
    from cbir.search.folding import Fold
    from cbir.search.matching import Match

_SEARCHERS_KEPT = 16  # Some hold a fitted metric, such as a D×D matrix, which takes a pass over the rows.


class SearchOptions(Filters, total=False):
    metric: str | None
    """The metric of the terms that name none."""
    fusion: str
    """`gauss` (the default) or `raw`."""
    rerank: str | None
    """`expand` or `diffusion`."""
    approximate: bool
    """Search only a shortlist, from the lists that `build_index(approximate=...)` stored. It may miss some rows."""
    include_self: bool
    """Keep the query's own file, and liked and unliked files, in the results."""
    max_distance: float | None
    one_per: str | None
    """Give only the best picture of each value of this column."""
    stack: bool
    """Give only the best of a picture's copies, and of the shots of a burst."""


def open_index(
    index: PathLike | Iterable[PathLike] | None = None,
    *,
    weights: Weights = None,
) -> "Index":
    """Open an index for searching, or several as one. The default is `$CBIR_INDEX`, or else the nearest `cbir.h5`.

    `weights` names folders that hold local copies of pretrained models, which are used in place of a download.
    """
    files = read_alike([index_to_read(None)] if index is None else as_list(index))
    return Index(Collection(files, model_folders(weights)))


def export_vectors(
    file: PathLike, descriptor: str | None = None, index: PathLike | Iterable[PathLike] | None = None
) -> int:
    """`Index.export`, for an index that is not open."""
    with open_index(index) as opened:
        return opened.export(file, descriptor)


class Index:
    """A snapshot of an index: an update of the file does not disturb it. Threads may share it."""

    def __init__(self, collection: Collection) -> None:
        self._open: Collection | None = collection
        self._searchers = lru_cache(_SEARCHERS_KEPT)(_searcher)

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
        """The images in row order: by path, one index file after another. Relative below the current folder."""
        return self.collection.shown_paths

    @property
    def descriptors(self) -> list[str]:
        return list(self.collection.descriptors)

    @property
    def approximate(self) -> list[str]:
        """The descriptors that can be searched approximately."""
        return self.collection.approximate

    @property
    def roots(self) -> list[str]:
        """The absolute folders below which the images lie."""
        return self.collection.roots

    @property
    def skipped(self) -> dict[str, str]:
        """The files that could not be indexed, and why."""
        return self.collection.skipped

    @property
    def columns(self) -> dict[str, str]:
        """The name of each column, with its type: `text`, `number`, `date` or `list`."""
        columns = self.collection.columns
        return {name: columns.kind(name) for name in columns.names}

    def vectors(self, descriptor: str | None = None) -> Floats:
        """A read-only N×D view of a descriptor's matrix. It is a copy if several files are open, or if some rows
        lack the vector; those hold NaN.
        """
        name = self._matrix_name(descriptor)
        matrices, having = self.collection.matrices(name), self.collection.having([name])
        values = matrices[0].values if len(matrices) == 1 else np.hstack([each.values for each in matrices])
        return (values if having is None else np.where(having, values, np.nan)).T

    def export(
        self,
        file: PathLike,
        descriptor: str | None = None,
        *,
        columns: "Names" = (),
        **filters: Unpack[Filters],
    ) -> int:
        """Write an `.npz` file with the arrays `paths` (n), `vectors` (n×D, float32) and any `columns`. Gives n."""
        if not os.fspath(file).lower().endswith(".npz"):
            raise UsageError(f"will not write {os.fspath(file)}: its name must end in .npz")
        if any(os.path.realpath(file) == os.path.realpath(each.path) for each in self.collection.files):
            raise UsageError(f"will not replace {os.fspath(file)}, which is the index")
        name = self._matrix_name(descriptor)
        chosen = self.collection.searched([name], select(self.collection, filters))
        rows = np.arange(len(self)) if chosen is None else np.flatnonzero(chosen)
        table = self.collection.columns
        arrays: dict[str, Any] = {
            f"column_{each}": table.array(each, rows) for each in table.all_named(columns)
        }
        with replacing(self.guarded(file)) as temporary, temporary.open("wb") as stream:
            vectors = np.ascontiguousarray(self.collection.vectors(name, rows))
            np.savez(stream, paths=np.array(self.paths, str)[rows], vectors=vectors, **arrays)
        return len(rows)

    def guarded(self, file: PathLike) -> Guarded:
        """Wrap a path for the functions of `cbir.report`, so that the report is no more readable than the index."""
        return Guarded(os.fspath(file), audience_of([each.path for each in self.collection.files], file))

    def mask(self, **filters: Unpack[Filters]) -> Mask:
        """Which of the N rows pass some filters. Any such array can be given to a search as `among`."""
        chosen = select(self.collection, filters)
        return np.ones(len(self), bool) if chosen is None else chosen

    def rows(self, *, sort: "Names | None" = None, **filters: Unpack[Filters]) -> Ints:
        """The rows that pass some filters, by path or by the columns `sort`. `-taken` puts the latest first."""
        chosen = both(select(self.collection, filters), self.collection.distinct)
        rows = np.arange(len(self)) if chosen is None else np.flatnonzero(chosen)
        return self.collection.columns.sorted(rows, sort)

    def records(self, rows: Sequence[int] | Ints, columns: "Names | None" = None) -> list[dict[str, Any]]:
        """For each row, its path and some columns or else all, ready for JSON. An unknown value is None."""
        return self.collection.columns.records(rows, self.collection.columns.record_keys(columns))

    def row_of(self, path: PathLike) -> int | None:
        """The row of the file that `path` leads to, under any of its names."""
        return self.collection.row_of(path)

    def searcher(
        self,
        method: str | None = None,
        metric: str | None = None,
        *,
        fusion: str = "gauss",
        rerank: str | None = None,
        approximate: bool = False,
        queries: Sequence[Query] = (),
    ) -> Searcher:
        """A method, ready for any number of queries. Without one, the method that best suits `queries`."""
        method = default_method(self.collection, queries, approximate) if method is None else method
        if not isinstance(method, str):
            raise UsageError(f"a method is text, such as 'hsv166/l1', not {method!r}")
        return self._searchers(self.collection, method, metric, fusion, rerank, approximate)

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
        blobs: str | int | None = None,
        relative: bool = False,
        **options: Unpack[SearchOptions],
    ) -> list[Hit]:
        """The k images closest to an image or a 1-D vector. See `Query` for the other ways to ask.

        The query's own file and deleted files are left out. A large JPEG gives slightly different distances as a
        path than as pixels, because a file is decoded at reduced size.
        """
        if not isinstance(image, Query):
            image = Query(image, region, mask, at, color, like, unlike, text, not_text, blobs, relative)
        return self.search_many([image], method, k, **options)[0]

    def search_many(
        self,
        images: Iterable[ExampleLike | Query],
        method: str | None = None,
        k: int = 10,
        **options: Unpack[SearchOptions],
    ) -> list[list[Hit]]:
        """`search` for many images, vectors (such as a Q×D array) or `Query` objects, much faster than one by one."""
        answers = []
        for hits in self.search_each(_queries(images), method, k, **options)[1]:
            if isinstance(hits, ImageError):
                raise hits
            answers.append(hits)
        return answers

    def search_each(
        self,
        queries: Sequence[Query],
        method: str | None = None,
        k: int = 10,
        **options: Unpack[SearchOptions],
    ) -> tuple[str, Iterator[list[Hit] | ImageError]]:
        """The method's full name, and each query's hits as they are found, or else why its image cannot be read."""
        collection, narrowing = self.collection, self._narrowing(options)
        by_words = method is None and queries and all(query.is_words for query in queries)
        if by_words and not any(map(collection.reads_text, collection.descriptors)):
            from cbir.search.words import search_tags, tagged

            if any(tagged(collection, query).any() for query in queries):
                return "tags", search_tags(
                    collection, queries, checked_k(k), narrowing["among"], narrowing["folds"]
                )
        searcher = self._searcher_for(method, queries, options)
        return searcher.name, searcher.search(queries, k, **narrowing)

    def nearest(
        self,
        queries: Array | Iterable[ExampleLike | Query],
        method: str | None = None,
        k: int = 10,
        **options: Unpack[SearchOptions],
    ) -> Neighbors:
        """`search_many` with arrays as its result: the (Q, k) `rows` and `distances`. It is the fastest search.

        It does not check that the results' files still exist, and does not search tags. Short results are padded with
        row -1 and distance infinity. `queries` may also be a (Q,) array of rows.
        """
        asked, narrowing = _queries(queries), self._narrowing(options)
        return self._searcher_for(method, asked, options).nearest(asked, k, **narrowing)

    def label(
        self,
        examples: PathLike | Mapping[Any, Any] | None = None,
        method: str | None = None,
        metric: str | None = None,
        *,
        names: str | Iterable[str] | None = None,
        label_column: str | None = None,
        min_confidence: float = 0,
        progress: bool = False,
        **filters: Unpack[Filters],
    ) -> "Labelling":
        """A list with a `Label(path, label, confidence)` for every picture.

        `examples` is a file of labels, a column of the index, `folders`, or a mapping from paths to labels. Without
        examples, `names` gives the labels as words, in a list or separated by commas.
        """
        from cbir.analysis.labels import Request, label_by_examples, label_by_names

        if (examples is None) == (names is None):
            raise UsageError("give either labelled examples (-g) or the labels' names (--names)")
        request = Request(self.collection, method, metric, min_confidence, select(self.collection, filters))
        if examples is None:
            return label_by_names(request, names.split(",") if isinstance(names, str) else list(names or ()))
        from cbir.evaluation import read_labels

        return label_by_examples(request, read_labels(self.collection, examples, label_column), progress)

    def rate(
        self,
        examples: PathLike | Mapping[Any, Any],
        method: str | None = None,
        *,
        label_column: str | None = None,
        **filters: Unpack[Filters],
    ) -> "Ratings":
        """A list with a `Rating(path, rating)` for every picture, the highest first.

        `examples` is a file of paths and numbers, or a mapping from paths to numbers.
        """
        from cbir.analysis.ratings import rate
        from cbir.evaluation import read_labels

        rated = read_labels(self.collection, examples, label_column, numbers=True)
        return rate(self.collection, rated, method, select(self.collection, filters))

    def audit(
        self,
        labels: PathLike | Mapping[Any, Any] | None = None,
        method: str | None = None,
        *,
        train: PathLike | int | Iterable[PathLike | int] = (),
        test: PathLike | int | Iterable[PathLike | int] = (),
        split: str | None = None,
        label_column: str | None = None,
        progress: bool = False,
        **filters: Unpack[Filters],
    ) -> "Audit":
        """A list with a `Problem(kind, path, other, suggestion, score, ...)` for each finding, the worst first.

        `labels` is a file of labels, `folders`, a column, or a mapping from paths to labels. `train` and `test` are
        folders, or values of the column `split`. Without them, names such as `train` and `test` give the split.
        """
        from cbir.analysis.audit import audit
        from cbir.analysis.splits import labels_beside_split, read_splits, side

        known = labels_beside_split(self.collection, labels, label_column, split)
        splits = read_splits(self.collection, side(train), side(test), split, labels)
        return audit(self.collection, method, filters, splits, known, progress)

    def group(
        self, by: str = "look", n: int | None = None, method: str | None = None, **filters: Unpack[Filters]
    ) -> "Grouping":
        """A list with a `Member(path, group)` for every picture, by `look` or by `time`. Group 1 is the largest.

        Without `n`, the pictures decide how many groups there are. `cbir.link_groups` makes folders of the result.
        """
        from cbir.analysis.groups import group

        return group(self.collection, by, n, method, select(self.collection, filters))

    def reconstruct(self, image: ImageLike, axes: int = 40) -> "Reconstruction":
        """An image, rebuilt from that many of the collection's eigenimages. The index must hold `eigenimage`."""
        from cbir.search.eigenimages import reconstruct

        return reconstruct(self.collection, image, axes)

    def match(
        self,
        image: ImageLike,
        k: int | None = None,
        *,
        region: "Region | None" = None,
        include_self: bool = False,
        **filters: Unpack[Filters],
    ) -> "list[Match]":
        """The indexed pictures that verifiably share an area with an image, the most matching points first."""
        (hits,) = self.match_each([image], k, region=region, include_self=include_self, **filters)
        if isinstance(hits, ImageError):
            raise hits
        return hits

    def match_each(
        self,
        images: Iterable[ImageLike],
        k: int | None = None,
        *,
        region: "Region | None" = None,
        include_self: bool = False,
        **filters: Unpack[Filters],
    ) -> "Iterator[list[Match] | ImageError]":
        """`match` for many images, on all cores. An image that cannot be read gives its error in place of hits."""
        from cbir.search.matching import match

        among = select(self.collection, filters)
        return match(
            self.collection, as_examples(images), k, region=region, among=among, include_self=include_self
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
        progress: bool = False,
        **filters: Unpack[Filters],
    ) -> "list[Group]":
        """Groups of copies: a file to keep, then the files that it makes spare. Nothing in `keep` is spare.

        With `similar` or a `threshold`, edits and look-alikes join the groups too. `Group.spare` never lists them.
        With `bursts`, the groups are shots of one moment instead, the sharpest first.
        """
        from cbir.copies.groups import find_groups

        return find_groups(
            self.collection,
            method,
            metric,
            threshold=threshold,
            similar=similar,
            bursts=bursts,
            keep=as_list(keep),
            among=select(self.collection, filters),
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
            self.collection, groups, folder, files if files is None else as_list(files), progress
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

        return diff(self.collection, as_list(places), files, method, metric, progress=progress)

    def _matrix_name(self, descriptor: str | None) -> str:
        stored = self.collection.vector_descriptors
        name = self.collection.stored_name(descriptor or default_descriptor(stored or self.descriptors))
        if name not in stored:
            raise UsageError(f"{name} is not one vector for each picture, so it has no matrix")
        return name

    def _narrowing(self, options: SearchOptions) -> dict[str, Any]:
        """Check the options, and turn those that restrict the results into keywords for `Searcher.search`."""
        if wrong := options.keys() - SearchOptions.__annotations__:
            raise unknown("option", min(wrong), SearchOptions.__annotations__)
        filters: Any = {name: value for name, value in options.items() if name in Filters.__annotations__}
        folds: list[Fold] = []
        if (column := options.get("one_per")) is not None:
            from cbir.search.folding import one_per

            folds.append(one_per(self.collection.columns, column))
        if options.get("stack"):
            from cbir.copies.stacks import Stacks

            folds.append(Stacks(self.collection).start)
        return {
            "include_self": options.get("include_self", False),
            "max_distance": options.get("max_distance"),
            "among": select(self.collection, filters),
            "folds": folds,
        }

    def _searcher_for(self, method: str | None, queries: Sequence[Query], options: SearchOptions) -> Searcher:
        metric, fusion, rerank = options.get("metric"), options.get("fusion", "gauss"), options.get("rerank")
        approximate = options.get("approximate", False)
        return self.searcher(
            method, metric, fusion=fusion, rerank=rerank, approximate=approximate, queries=queries
        )

    # This comes last because, from here on, `list` in an annotation would mean the method.
    def list(
        self, *, sort: "Names | None" = None, columns: "Names | None" = None, **filters: Unpack[Filters]
    ) -> list[dict[str, Any]]:
        """The `records` of the `rows` that pass some filters."""
        return self.records(self.rows(sort=sort, **filters), columns)


def _searcher(
    collection: Collection,
    method: str,
    metric: str | None,
    fusion: str,
    rerank: str | None,
    approximate: bool,
) -> Searcher:
    if approximate:
        from cbir.search.approximate import approximate_searcher

        return approximate_searcher(collection, method, metric, rerank)
    return Searcher(collection, read_method(method, collection, metric, fusion), rerank)


def _is_matrix(given: object) -> bool:
    """Where many queries are expected, a 2-D array holds one vector in each row."""
    return isinstance(given, np.ndarray) and given.ndim == 2


def _queries(given: Iterable[ExampleLike | Query]) -> list[Query]:
    items = given if _is_matrix(given) else as_examples(given)
    return [item if isinstance(item, Query) else Query(item) for item in items]
