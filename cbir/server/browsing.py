"""The requests that need no pixels: an index's facts, and its list of pictures."""

import os
import secrets
import threading
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from cbir import __version__
from cbir.api import Index
from cbir.arrays import Ints
from cbir.paths import shown_one
from cbir.search.collection import KEYPOINTS, TEXT_DESCRIPTOR
from cbir.search.filters import selection
from cbir.server.commands import command
from cbir.server.lookup import filters_of
from cbir.server.requests import Listing, Raw, parse

_ORDERS_KEPT = 4  # Each takes 8 bytes a row.
_CAMERAS_NAMED = 50


class Snapshot:
    """One version of the index, with what has been worked out about it. Threads may share it."""

    def __init__(self, index: Index) -> None:
        self.index, self.version = index, secrets.token_hex(6)
        self._orders: dict[str, tuple[Ints, list[str]]] = {}
        self._lock = threading.Lock()

    @cached_property
    def facts(self) -> dict[str, Any]:
        index, collection = self.index, self.index.collection
        return {
            "cbir": __version__,
            "version": self.version,
            "indexes": [file.path for file in collection.files],
            "images": len(index),
            "roots": [shown_one(os.fsencode(root)) for root in index.roots],
            "descriptors": index.descriptors,
            "approximate": index.approximate,
            "columns": index.columns,
            "cameras": self._cameras(),
            "lacks": self._lacks(),
        }

    def listing(self, raw: Raw) -> dict[str, Any]:
        asked = parse(Listing, raw)
        asked.sort = asked.sort or ("-taken,-modified" if self._has_dates else "-modified")
        rows, notices = self._order(asked)
        return {
            "pictures": self.index.records(rows[asked.offset : asked.offset + asked.limit]),
            "total": len(rows),
            "version": self.version,
            "command": command("list", asked, self.index.collection),
            "notices": notices,
        }

    def _order(self, asked: Listing) -> tuple[Ints, list[str]]:
        """All the rows of a list. It is kept for the next pages, since sorting a million takes a moment."""
        if asked.among is not None:
            return self._sorted(asked)
        key = repr(msgspec.structs.replace(asked, offset=0, limit=1))
        with self._lock:
            self._orders[key] = order = self._orders.pop(key, None) or self._sorted(asked)
            if len(self._orders) > _ORDERS_KEPT:
                del self._orders[next(iter(self._orders))]
        return order

    def _sorted(self, asked: Listing) -> tuple[Ints, list[str]]:
        collection = self.index.collection
        among, notices = selection(collection, filters_of(collection, asked))
        return self.index.rows(sort=asked.sort, among=among), notices

    @property
    def _has_dates(self) -> bool:
        return any("taken" in file.columns for file in self.index.collection.files)

    def _cameras(self) -> list[str]:
        """The commonest."""
        column = self.index.collection.columns["camera"]
        counts = np.bincount(column.values)
        commonest = np.argsort(-counts, kind="stable")[:_CAMERAS_NAMED]
        return [column.texts[place] for place in commonest if place and counts[place]]

    def _lacks(self) -> dict[str, str]:
        """For each thing that the index cannot do, the command that would enable it."""
        collection = self.index.collection
        families = {name.partition(":")[0] for name in collection.descriptors}
        needs = {
            "pictures": (len(collection) > 0, "FOLDER"),
            "words": (any(map(collection.reads_text, collection.descriptors)), f"-d {TEXT_DESCRIPTOR}"),
            "match": (collection.has_keypoints, f"-d {KEYPOINTS}"),
            "metadata": (self._has_dates, "--metadata"),
            **{
                name: (name in families, f"-d {name}")
                for name in ("visualseek", "blobworld", "sketch", "wavelet")
            },
        }
        return {
            ability: collection.command("index", *option.split())
            for ability, (has, option) in needs.items()
            if not has
        }
