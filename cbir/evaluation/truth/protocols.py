"""The benchmarks that have rules of their own: in the images' names and folders, or in Oxford's files."""

import logging
import math
import os
import pickle
import re
from collections import Counter, defaultdict
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from cbir.errors import CbirError
from cbir.evaluation.task import Case, Folders, Image, Truth
from cbir.evaluation.truth.cases import JUNK, from_labels, graded_case
from cbir.evaluation.truth.names import Names
from cbir.evaluation.truth.text import read_text
from cbir.search.index import Index
from cbir.search.query import Query
from cbir.text import counted

log = logging.getLogger("cbir")

_RELEVANT = {"easy": ["easy"], "medium": ["easy", "hard"], "hard": ["hard"]}  # By setup; the rest is junk.


def by_folder(index: Index, folders: Folders) -> Truth:
    """Images in the same folder are relevant to each other. In `--queries`, `cat` asks for the gallery's `cat`."""
    places = {image: os.path.dirname(os.path.abspath(path)) for image, path in folders.images.items()}
    ranked = {place for image, place in places.items() if not folders.asks(image)}
    if len(ranked) < 2:
        raise CbirError("-g folders needs a folder for each class, but all the images are in one")
    top = os.path.commonpath(list(ranked))
    labels = {place: os.path.relpath(place, top) for place in ranked}
    namesakes = defaultdict(list)
    for label in sorted(labels.values()):
        namesakes[os.path.basename(label)].append(label)
    for place in sorted({*places.values()} - ranked):
        alike = namesakes.get(os.path.basename(place), [place])
        labels[place], *others = [label for label in alike if place.endswith(os.sep + label)] or alike
        if others:
            raise CbirError(f"{place} may be of the class {labels[place]} or {others[0]}; give a labels file")
    if alike := [label for group in namesakes.values() if group[1:] for label in group]:
        doubt = f"{alike[0]} and {alike[1]} are two classes; if one holds queries, give it as --queries"
        if any(re.match(r"(?i)(query|queries|probe)[\\/]", label) for label in alike):
            raise CbirError(f"by -g folders, {doubt}")
        log.warning(doubt)
    return from_labels("folders", {image: [labels[place]] for image, place in places.items()}, places)


def corel(index: Index, folders: Folders) -> Truth:
    """Each hundred is a class (Wang et al. 2001): 0 to 99 and so on, or 1 to 100 in sets that count from 1."""
    numbers = _numbers(folders, "corel", "[0-9]+")
    first = _first_number({*numbers.values(), *(n for n in map(_number, index.skipped) if n is not None)})
    classes = {image: [str((number - first) // 100)] for image, number in numbers.items()}
    if len({label for (label,) in classes.values()}) < 2:
        raise CbirError("-g corel makes a class of each hundred, but all the images' numbers are in one")
    return from_labels("corel", classes, numbers)


def ukbench(index: Index, folders: Folders) -> Truth:
    """Each four are a group, and the query counts as one of its own answers (Nistér and Stewénius 2006)."""
    groups = {image: [str(n // 4)] for image, n in _numbers(folders, "ukbench", "ukbench[0-9]+").items()}
    if short := sum(size < 4 for size in Counter(group for (group,) in groups.values()).values()):
        log.warning(f"N-S cannot reach 4: images are missing from {counted(short, 'group')} of four")
    cases = [case._replace(ignored=()) for case in from_labels("ukbench", groups, groups).cases]
    return Truth("ukbench", cases, include_self=True, headline="N-S", labels=groups)


def holidays(index: Index, folders: Folders) -> Truth:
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
    advice = "set other images apart with --distractors, or give -g folders or a ground-truth file"
    for image in members or paths:
        if (number := _number(path := paths[image])) is None:
            raise CbirError(f"-g {protocol} needs names that end in a number, unlike {path}; {advice}")
        if (twin := images.setdefault((number, folders.asks(image)), image)) != image:
            raise CbirError(f"-g {protocol} finds the same number in {paths[twin]} and {path}; {advice}")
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


def revisited_oxford(file: str, names: Names) -> list[Truth]:
    """The three setups of a `gnd_*.pkl` (Radenović et al. 2018). The queries' pictures are not in the gallery."""
    cases: dict[str, list[Case]] = {setup: [] for setup in _RELEVANT}
    try:
        document = _DataOnly(BytesIO(Path(file).read_bytes()), encoding="latin1").load()
        rows = dict(enumerate(names.row(name, "imlist") for name in document["imlist"]))
        for name, judged in zip(document["qimlist"], document["gnd"], strict=True):
            query = Query(names.query(name, "qimlist"), _box(*map(round, judged["bbx"])))
            listed = {rows[number]: JUNK for kind in ("easy", "hard", "junk") for number in judged[kind]}
            for setup, kinds in _RELEVANT.items():
                relevant = {rows[number]: 1 for kind in kinds for number in judged[kind]}
                cases[setup].append(graded_case(query, listed | relevant))
    except CbirError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise CbirError(f"cannot read {file} as revisited Oxford's ground truth: {error!r}") from None
    own = {case.query.image for case in cases["easy"]} - {*rows.values()}
    gallery = np.array([row not in own for row in range(len(names.index))])
    return [Truth(f"revisited-{s}", cases[s], gallery, include_self=True, trapezoid=True) for s in cases]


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
