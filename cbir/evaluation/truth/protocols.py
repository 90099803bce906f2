"""The benchmarks that have rules of their own: in the images' names and folders, or in Oxford's files."""

import logging
import math
import os
import pickle
import re
from collections import Counter, defaultdict
from io import BytesIO
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cbir.errors import CbirError
from cbir.evaluation.task import Case, Folders, Image, Truth
from cbir.evaluation.truth.cases import JUNK, from_labels, graded_case
from cbir.evaluation.truth.columns import Unclear
from cbir.evaluation.truth.names import Names
from cbir.search.collection import Collection
from cbir.search.query import Query
from cbir.tables import read_text
from cbir.text import counted

log = logging.getLogger("cbir")

# The kinds of image that are relevant in each setup. The other listed images are junk.
_CLASSIC = {"oxford": ["ok"]}
_REVISITED = {"revisited-easy": ["easy"], "revisited-medium": ["easy", "hard"], "revisited-hard": ["hard"]}
_SPLIT = re.compile(
    r"(\w+[_-])?(train(ing)?|test(ing)?|val(id(ation)?)?|query|queries|probe|gallery)([ _-]?(set|data|images|\d+))?",
    re.IGNORECASE,
)


def by_folder(collection: Collection, folders: Folders) -> Truth:
    """Images in the same folder are relevant to each other. A query in `query/cat` matches the gallery's `cat`."""
    places = _places(collection, folders)
    ranked = {place for image, place in places.items() if not folders.asks(image)}
    if len(ranked) < 2:
        raise CbirError("-g folders needs a folder for each class, but all the images are in one")
    parts = {place: place.split(os.sep) for place in ranked}
    shared = next(depth for depth, level in enumerate(zip_longest(*parts.values())) if len({*level}) > 1)
    labels = _without_splits({place: os.sep.join(its[shared:]) or "." for place, its in parts.items()})
    namesakes = defaultdict(list)
    for label in sorted({*labels.values()}):
        namesakes[os.path.basename(label)].append(label)
    for place in sorted({*places.values()} - ranked):
        alike = namesakes.get(os.path.basename(place), [place])
        labels[place], *others = [label for label in alike if place.endswith(os.sep + label)] or alike
        if others:
            raise CbirError(f"{place} may be of the class {labels[place]} or {others[0]}; give a labels file")
    if alike := [label for group in namesakes.values() if group[1:] for label in group]:
        log.warning(f"{alike[0]} and {alike[1]} are two classes; to join them, give a labels file")
    return from_labels("folders", {image: [labels[place]] for image, place in places.items()}, places)


def _places(collection: Collection, folders: Folders) -> dict[Image, str]:
    """Each image's folder. For an imported name, it is the part before the last slash; without one, it has none."""
    here, is_file, places, loose = os.getcwd(), collection.is_file, {}, []
    for image, path in folders.images.items():
        if isinstance(image, str) or is_file[image]:
            places[image] = os.path.dirname(os.path.abspath(path))
        elif folder := os.path.dirname(re.sub(r"[\\/]", lambda _: os.sep, path)):
            places[image] = os.path.join(here, folder) if "://" in path else os.path.abspath(folder)
        else:
            loose.append(path)
    if loose and places:
        log.warning(f"-g folders finds no folder in {counted(len(loose), 'name')}, such as {loose[0]}")
    return places


def _without_splits(labels: dict[str, str]) -> dict[str, str]:
    """`train/cat` and `test/cat` as `cat`. One such folder alone is no split: it may hold pictures of trains."""
    parts = {place: label.split(os.sep) for place, label in labels.items()}
    splits = {part for its in parts.values() for part in its[:-1] if _SPLIT.fullmatch(part)}
    if len(splits) < 2:
        return labels
    return {
        place: os.sep.join([*(p for p in its[:-1] if p not in splits), its[-1]])
        for place, its in parts.items()
    }


def check_for_queries(folders: Folders) -> None:
    """Refuse to score `query/cat` and `gallery/cat` as one pool without `--queries`, since no benchmark does that."""
    places = {os.path.dirname(path) for image, path in folders.images.items() if not folders.asks(image)}
    parents = {os.path.dirname(place) for place in places}
    for parent in sorted(parents) if len(parents) > 1 else ():
        if os.path.basename(parent).lower() in ("query", "queries", "probe"):
            raise CbirError(f"{parent} seems to hold the queries; give it as --queries")


def corel(collection: Collection, folders: Folders) -> Truth:
    """Each hundred is a class (Wang et al. 2001): 0 to 99 and so on, or 1 to 100 in sets that count from 1."""
    numbers = _numbers(folders, "corel", "[0-9]+")
    first = _first_number(
        {*numbers.values(), *(n for n in map(_number, collection.skipped) if n is not None)}
    )
    classes = {image: [str((number - first) // 100)] for image, number in numbers.items()}
    if len({label for (label,) in classes.values()}) < 2:
        raise CbirError("-g corel makes a class of each hundred, but all the images' numbers are in one")
    return from_labels("corel", classes, numbers)


def ukbench(collection: Collection, folders: Folders) -> Truth:
    """Each four are a group, and the query counts as one of its own answers (Nistér and Stewénius 2006)."""
    groups = {image: [str(n // 4)] for image, n in _numbers(folders, "ukbench", "ukbench[0-9]+").items()}
    if short := sum(size < 4 for size in Counter(group for (group,) in groups.values()).values()):
        log.warning(f"N-S cannot reach 4: images are missing from {counted(short, 'group')} of four")
    cases = [case._replace(ignored=()) for case in from_labels("ukbench", groups, groups).cases]
    return Truth("ukbench", cases, include_self=True, headline="N-S", labels=groups)


def holidays(collection: Collection, folders: Folders) -> Truth:
    """Each hundred is a group, whose query ends in 00 (Jégou, Douze and Schmid 2008)."""
    numbers = _numbers(folders, "holidays", "[0-9]{6}")
    asked = [image for image, number in numbers.items() if number % 100 == 0]
    if lost := len({number // 100 for number in numbers.values()}) - len(asked):
        log.warning(f"no query ending in 00 is indexed for {counted(lost, 'group')}")
    groups = {image: [str(number // 100)] for image, number in numbers.items()}
    return from_labels("holidays", groups, asked)._replace(trapezoid=True)


PROTOCOLS = {"corel": corel, "folders": by_folder, "ukbench": ukbench, "holidays": holidays}


def _number(path: str) -> int | None:
    digits = re.search(r"([0-9]+)(\.[A-Za-z]\w*)?$", path.rpartition(os.sep)[2])
    return int(digits[1]) if digits else None


def _numbers(folders: Folders, protocol: str, published: str) -> dict[Image, int]:
    """Each image's number, in rising order. Beside names of the `published` form, any others are distractors."""
    paths, is_published = folders.images, re.compile(rf"{published}\.\w+").fullmatch
    members = [image for image, path in paths.items() if is_published(path.rpartition(os.sep)[2])]
    if others := members and sorted(paths[image] for image in paths.keys() - members):
        log.warning(f"-g {protocol} finds {counted(len(others), 'distractor')}, such as {others[0]}")
    images: dict[tuple[int, bool], Image] = {}
    advice, option = "use -g folders or a ground-truth file", "other images as --distractors"
    for image in members or paths:
        if (number := _number(path := paths[image])) is None:
            raise Unclear(f"-g {protocol} needs names that end in a number, unlike {path}; {advice}", option)
        if (twin := images.setdefault((number, folders.asks(image)), image)) != image:
            raise Unclear(
                f"-g {protocol} finds the same number in {paths[twin]} and {path}; {advice}", option
            )
    return {images[key]: key[0] for key in sorted(images)}


def _first_number(numbers: set[int]) -> int:
    """Whether a set counts from 0 or 1. The wrong choice leaves a multiple of 100 in a class of its own."""
    from_0, from_1 = (len({(number - first) // 100 for number in numbers}) for first in (0, 1))
    if from_0 != from_1 or 0 in numbers or all(number % 100 for number in numbers):
        return int(from_1 < from_0 and 0 not in numbers)
    first = int(min(numbers) % 100 == 1 and max(numbers) % 100 != 99)
    log.warning(f"the classes may count from 0 or 1, and are taken as {first} to {first + 99} and so on")
    return first


def oxford(folder: Path, names: Names) -> Truth:
    """Oxford or Paris (Philbin et al. 2007). The picture that a query is cropped from stays in the ranking."""
    files = {file.name.lower(): file for file in sorted(folder.glob("[!.]*"))}
    topics = [name.removesuffix("_query.txt") for name in files if name.endswith("_query.txt")]
    if not topics:
        raise CbirError(f"{folder} holds no *_query.txt files; for classes by folder, write -g folders")

    def lines(name: str) -> list[tuple[str, str]]:
        if name not in files and not name.endswith("_good.txt"):
            log.warning(f"{folder} has no {name}: read as empty")
            return []
        found = enumerate(map(str.strip, read_text(files.get(name, folder / name)).split("\n")), 1)
        return [(f"{name}, line {number}", line) for number, line in found if line and line[0] != "#"]

    cases = []
    for topic in topics:
        grades: dict[int, float] = {}
        for kind, grade in ("good", 1), ("ok", 1), ("junk", JUNK):
            grades |= {names.row(line, where): grade for where, line in lines(f"{topic}_{kind}.txt")}
        try:
            ((where, line),) = lines(f"{topic}_query.txt")
            name, *corners = line.rsplit(maxsplit=4)
            box = _box(*(math.floor(float(corner) + 0.5) for corner in corners))
        except (ValueError, TypeError, OverflowError):
            raise CbirError(f"{folder / topic}_query.txt must be `name left top right bottom`") from None
        # Oxford's query files, and only they, put this before the name.
        query = Query(names.query(name if names.exists(name) else name.removeprefix("oxc1_"), where), box)
        cases.append(graded_case(query, grades)._replace(label=re.sub(r"_[0-9]+$", "", topic), topic=topic))
    return Truth("oxford", cases, include_self=True, trapezoid=True)


def pickled_oxford(file: str, names: Names) -> list[Truth]:
    """A `gnd_*.pkl` of Radenović et al. (2018): classic if it lists `ok` images, and else the three revisited setups.

    A query's picture is in the gallery only if `imlist` has it, as in the classic files.
    """
    try:
        document = _DataOnly(BytesIO(Path(file).read_bytes()), encoding="latin1").load()
        setups = _CLASSIC if "ok" in document["gnd"][0] else _REVISITED
        cases: dict[str, list[Case]] = {setup: [] for setup in setups}
        judged_kinds = {"junk"}.union(*setups.values())
        rows = dict(enumerate(names.row(name, "imlist") for name in document["imlist"]))
        for name, judged in zip(document["qimlist"], document["gnd"], strict=True):
            query = Query(names.query(name, "qimlist"), _box(*map(round, judged["bbx"])))
            listed = {rows[number]: JUNK for kind in sorted(judged_kinds) for number in judged[kind]}
            for setup, kinds in setups.items():
                relevant = {rows[number]: 1 for kind in kinds for number in judged[kind]}
                cases[setup].append(graded_case(query, listed | relevant))
    except CbirError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise CbirError(f"cannot read {file} as Oxford's ground truth: {error!r}") from None
    own = {case.query.image for its in cases.values() for case in its} - {*rows.values()}
    gallery = np.array([row not in own for row in range(len(names.collection))])
    return [Truth(setup, its, gallery, include_self=True, trapezoid=True) for setup, its in cases.items()]


def _box(left: int, top: int, right: int, bottom: int) -> tuple[int, int, int, int]:
    if right <= left or bottom <= top:
        raise ValueError("an empty box")
    return left, top, right - left, bottom - top


class _Recorded(list[Any]):
    """Stands in for a pickled NumPy array or dtype. An array becomes a plain list of its numbers."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.order = state[1]  # Of a dtype's bytes. An array's state ends with its dtype, layout and bytes.
        self[:] = _unpacked(state[4], state[2]) if isinstance(state[2], _Recorded) else []


def _unpacked(data: bytes | str, dtype: _Recorded, *_: object) -> list[Any]:
    data = data.encode("latin1") if isinstance(data, str) else data
    return list(np.frombuffer(data, dtype.order + dtype.arguments[0]).tolist())


class _DataOnly(pickle.Unpickler):
    """Reads lists, dictionaries, numbers and text. It imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[str, Any] = dict.fromkeys(["_reconstruct", "ndarray", "dtype"], _Recorded)
        stand_ins |= {"_frombuffer": _unpacked, "scalar": lambda dtype, data: _unpacked(data, dtype)[0]}
        stand_ins |= {"encode": lambda text, _: text, "bytes": lambda: b""}  # How protocol 2 writes bytes.
        if name not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return stand_ins[name]
