"""An open index: the Python interface to searching."""

import os
from collections.abc import Iterable, Sequence
from typing import Self, TypedDict, Unpack

import numpy as np

from cbir.arrays import Floats
from cbir.errors import CbirError, ImageError, UsageError, unknown
from cbir.images.decode import ImageLike
from cbir.paths import PathLike, index_path, listed, shown
from cbir.search.method import default_descriptor, read_method, stored_name
from cbir.search.query import Example, Query, several
from cbir.search.results import Group, Hit
from cbir.search.searcher import Searcher
from cbir.search.shelf import Shelf
from cbir.store.reader import open_alike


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


def open_index(index: PathLike | Iterable[PathLike] | None = None) -> "Index":
    """Open an index for searching, or several as one. The default is `$CBIR_INDEX`, or else `cbir.h5`."""
    return Index(Shelf(open_alike([index_path(None)] if index is None else listed(index))))


class Index:
    """A snapshot of an index: an update of the file does not disturb it. Threads may share it."""

    def __init__(self, shelf: Shelf) -> None:
        self._open: Shelf | None = shelf
        self._searchers: dict[tuple[str | None, ...], Searcher] = {}
        self._paths: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._shelf)

    def close(self) -> None:
        """Let go of the file. Arrays from `vectors` stay valid."""
        self._open = None
        self._searchers.clear()

    @property
    def paths(self) -> list[str]:
        """The images in row order: by path, one index file after another. Each opens from the current folder."""
        if (here := os.getcwd()) not in self._paths:
            self._paths = {here: shown(self._shelf.paths())}
        return self._paths[here]

    @property
    def descriptors(self) -> list[str]:
        return list(self._shelf.columns)

    @property
    def roots(self) -> list[str]:
        """The absolute folders below which the images lie."""
        roots = {root for store in self._shelf.stores for root in store.catalogue.roots}
        return [os.path.normpath(os.fsdecode(root)) for root in sorted(roots)]

    @property
    def skipped(self) -> dict[str, str]:
        """The files that could not be indexed, and why."""
        skips = (store.skipped for store in self._shelf.stores)
        return {
            path: why for files, reasons in skips for path, why in zip(shown(files), reasons, strict=True)
        }

    def vectors(self, descriptor: str | None = None) -> Floats:
        """A read-only N×D view of a descriptor's matrix; a copy, if several files are open."""
        matrices = self._shelf.matrices(
            stored_name(descriptor or default_descriptor(self.descriptors), self._shelf)
        )
        return (matrices[0].values if len(matrices) == 1 else np.hstack([rows.values for rows in matrices])).T

    def row_of(self, path: PathLike) -> int | None:
        """The row of the file that `path` leads to, under any of its names."""
        return next(iter(self._shelf.rows_of(path)), None)

    def searcher(
        self,
        method: str | None = None,
        metric: str | None = None,
        *,
        fusion: str = "gauss",
        rerank: str | None = None,
        queries: Sequence[Query] = (),
    ) -> Searcher:
        """A method, ready for any number of queries. Without one, the stored descriptor that best suits `queries`."""
        method = default_descriptor(self.descriptors, queries) if method is None else method
        if not isinstance(method, str):
            raise UsageError(f"a method is text, such as 'hsv166/l1', not {method!r}")
        key = method, metric, fusion, rerank
        if key not in self._searchers:
            self._searchers[key] = Searcher(
                self._shelf, read_method(method, self._shelf, metric, fusion), rerank
            )
        return self._searchers[key]

    def search(
        self,
        image: Example | Query | None = None,
        method: str | None = None,
        k: int = 10,
        *,
        region: tuple[int, int, int, int] | None = None,
        mask: ImageLike | None = None,
        at: tuple[int, int] | None = None,
        color: str | None = None,
        like: Example | Iterable[Example] = (),
        unlike: Example | Iterable[Example] = (),
        **options: Unpack[SearchOptions],
    ) -> list[Hit]:
        """The k images closest to an image or a 1-D vector. See `Query` for the other ways to ask."""
        query = image if isinstance(image, Query) else Query(image, region, mask, at, color, like, unlike)
        return self.search_many([query], method, k, **options)[0]

    def search_many(
        self,
        images: Iterable[Example | Query],
        method: str | None = None,
        k: int = 10,
        **options: Unpack[SearchOptions],
    ) -> list[list[Hit]]:
        """`search` for many images, vectors (such as a Q×D array) or `Query` objects, much faster than one by one."""
        if wrong := options.keys() - SearchOptions.__annotations__:
            raise unknown("option", min(wrong), SearchOptions.__annotations__)
        queries = [image if isinstance(image, Query) else Query(image) for image in several(images)]
        metric, fusion, rerank = options.get("metric"), options.get("fusion", "gauss"), options.get("rerank")
        searcher = self.searcher(method, metric, fusion=fusion, rerank=rerank, queries=queries)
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

    def duplicates(
        self, method: str | None = None, metric: str | None = None, *, threshold: float | None = None
    ) -> list[Group]:
        """Groups of identical and near-identical photos, the best copy of each first."""
        from cbir.search.duplicates import find_groups

        return find_groups(
            self._shelf,
            read_method(method or default_descriptor(self.descriptors), self._shelf, metric),
            threshold,
        )

    @property
    def _shelf(self) -> Shelf:
        if self._open is None:
            raise CbirError("the index is closed")
        return self._open
