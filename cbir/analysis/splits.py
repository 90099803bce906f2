"""Which split each picture is in: training, validation or test."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from operator import eq

import numpy as np

from cbir.arrays import Ints
from cbir.errors import CbirError, UsageError
from cbir.evaluation.truth import TruthLike, read_labels
from cbir.evaluation.truth.columns import in_words, role_of
from cbir.paths import SEP, PathLike, folder_of
from cbir.search.collection import Collection
from cbir.tables import read_table
from cbir.text import as_text

TRAIN, VALIDATION, TEST, NONE = 0, 1, 2, -1
"""A leak is a copy of a picture in an earlier split."""

_WORDS = {TRAIN: "train(ing)?", VALIDATION: "val(id(ation)?)?|dev", TEST: "test(ing)?"}
_log = logging.getLogger("cbir")


def side(given: PathLike | int | Iterable[PathLike | int]) -> list[PathLike]:
    """The folders or the values of one side of the split. A fold may be given as a number."""
    many = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [each if isinstance(each, os.PathLike) else str(each) for each in many]


def labels_beside_split(
    collection: Collection, labels: TruthLike | None, label_column: str | None, column: str | None
) -> Mapping[int, Sequence[str]]:
    """Each row's labels. A table of only paths and their split has none, or every leak would be a conflict."""
    if labels is None and label_column:
        raise UsageError(f"{label_column!r} should be a column of the labels' file; give that with -g FILE")
    if labels is None or (not label_column and _holds_only(labels, column or "split")):
        return {}
    return read_labels(collection, labels, label_column, for_audit=True)


def _holds_only(labels: TruthLike, column: str) -> bool:
    """Whether `labels` is a table of the paths and this one column, whose title is not that of labels."""
    if isinstance(labels, Mapping) or not os.path.isfile(labels) or role_of(column) in ("label", "tags"):
        return False
    with suppress(CbirError):
        titles = [in_words(title) for title in read_table(labels).header.cells if title]
        return len(titles) == 2 and in_words(column) in titles
    return False


def read_splits(
    collection: Collection,
    train: Sequence[PathLike],
    test: Sequence[PathLike],
    column: str | None,
    labels: TruthLike | None,
) -> Ints:
    """Each row's split: from a column, from the folders `train` and `test`, or else from names that say so."""
    if column is not None:
        values = _column(collection, column, labels)
        return _by_values(len(collection), values, [*map(str, train)], [*map(str, test)])
    if train or test:
        return _by_folders(collection, train, test)
    with suppress(CbirError):
        return _by_values(len(collection), _column(collection, "split", labels), [], [])
    return _by_folder_names(collection)


def _column(collection: Collection, name: str, labels: TruthLike | None) -> Mapping[int, Sequence[str]]:
    """The values of the rows that have one, in a column of the index or else of the labels' file."""
    columns = collection.columns
    if not columns.find(name) and isinstance(labels, str | os.PathLike) and os.path.isfile(labels):
        return read_labels(collection, labels, name, for_audit=True)
    values = columns.values(columns.named(name), np.arange(len(collection)))
    return {row: [as_text(value)] for row, value in enumerate(values) if value is not None}


def split_named(name: str) -> int:
    """The split that a name such as `train`, `Testing`, `val2017`, `seg_test` or `test_images` stands for."""
    pattern = r"(\w+[_-])?({})([ _-]?(set|data|images|\d+))?"
    return next(
        (split for split, its in _WORDS.items() if re.fullmatch(pattern.format(its), name.lower())), NONE
    )


def _by_folders(collection: Collection, train: Sequence[PathLike], test: Sequence[PathLike]) -> Ints:
    """Each row's split. If only one side is given, the other pictures are the other side."""
    splits = np.full(len(collection), NONE if train and test else TEST if train else TRAIN)
    is_train, is_test = collection.under(train), collection.under(test)
    for folder in [*train, *test]:
        if not collection.under([folder]).any():
            adding = collection.command("index", os.fspath(folder))
            raise CbirError(f"no image in {os.fspath(folder)} is indexed; add it with `{adding}`")
    if (is_train & is_test).any():
        _log.warning("pictures that are in both --train and --test count as test")
    splits[is_train], splits[is_test] = TRAIN, TEST
    return _checked(splits)


def _by_values(
    count: int, values: Mapping[int, Sequence[str]], train: Sequence[str], test: Sequence[str]
) -> Ints:
    """Each row's split, from its value in a column. `train` and `test` list values; without them, names decide."""
    known = sorted({its[0] for its in values.values()})
    listing = ", ".join(known[:10]) + ", ..." * (len(known) > 10)
    chosen = dict.fromkeys(map(str.casefold, train), TRAIN) | dict.fromkeys(map(str.casefold, test), TEST)
    if absent := chosen.keys() - set(map(str.casefold, known)):
        raise UsageError(f"no picture has the split {min(absent)!r}; the column holds {listing}")
    rest = NONE if train and test else TEST if train else TRAIN
    split_of = {
        value: chosen.get(value.casefold(), rest) if chosen else split_named(value) for value in known
    }
    if not chosen and NONE in split_of.values():
        raise UsageError(
            f"the split's column holds {listing}; say which is which with --train VALUE --test VALUE"
        )
    splits = np.full(count, NONE)
    splits[list(values)] = [split_of[its[0]] for its in values.values()]
    return _checked(splits)


def _by_folder_names(collection: Collection) -> Ints:
    """Each row's split, from the outermost folder that is named like one, below the folder that holds them all."""
    folders = [folder_of(path) for path in collection.paths()]
    lowest, highest = (pick(folders, default=b"").split(SEP) for pick in (min, max))
    shared = len([*takewhile(bool, map(eq, lowest, highest))])

    @cache
    def split_of(folder: bytes) -> int:
        names = map(os.fsdecode, folder.split(SEP)[shared:])
        return next((split for split in map(split_named, names) if split != NONE), NONE)

    splits = np.array([split_of(folder) for folder in folders], np.intp)
    # One such folder alone is no split: it may hold pictures of trains.
    return splits if has_two(splits) else np.full(len(collection), NONE)


def has_two(splits: Ints) -> bool:
    return len(np.unique(splits[splits != NONE])) > 1


def _checked(splits: Ints) -> Ints:
    if not has_two(splits):
        raise CbirError("all the pictures are in one split; index both the training and the test pictures")
    return splits
