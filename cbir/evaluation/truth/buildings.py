"""The Oxford and Paris buildings: the original files (Philbin et al. 2007), and the revisited annotation
(Radenović et al. 2018). In both, a query is cropped to its box, and junk is taken out of the ranking."""

import logging
import math
import pickle
import re
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from cbir.errors import CbirError
from cbir.evaluation.task import Case, Truth
from cbir.evaluation.truth.names import Names
from cbir.evaluation.truth.text import read_text
from cbir.search.query import Query

log = logging.getLogger("cbir")

_RELEVANT = {"easy": ["easy"], "medium": ["easy", "hard"], "hard": ["hard"]}  # By setup; the rest is junk.


def from_folder(folder: Path, names: Names) -> Truth:
    """As in the authors' scorer, the query's own picture stays in the ranking."""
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
        good, ok, junk = (
            {names.rows([line], where)[0] for where, line in lines(f"{topic}_{kind}.txt")}
            for kind in ("good", "ok", "junk")
        )
        try:
            ((where, line),) = lines(f"{topic}_query.txt")
            name, *corners = line.rsplit(maxsplit=4)
            box = _box(*(math.floor(float(corner) + 0.5) for corner in corners))
        except (ValueError, TypeError, OverflowError):
            raise CbirError(f"{folder / topic}_query.txt must be `name left top right bottom`") from None
        # Oxford's query files, and only they, put this before the name.
        query = Query(names.query(name if names.exists(name) else name.removeprefix("oxc1_"), where), box)
        landmark = re.sub(r"_[0-9]+$", "", topic)
        cases.append(Case(query, (np.array(sorted(good | ok), int),), landmark, tuple(junk), topic=topic))
    names.check()
    return Truth("oxford", cases, include_self=True, trapezoid=True)


def from_revisited(file: str, names: Names) -> list[Truth]:
    """The easy, medium and hard setups of a `gnd_*.pkl`. The queries' own pictures are not in the gallery."""
    cases: dict[str, list[Case]] = {setup: [] for setup in _RELEVANT}
    reader = _DataOnly(BytesIO(Path(file).read_bytes()), encoding="latin1")
    try:
        document = reader.load()
        rows = dict(enumerate(names.rows(document["imlist"], "imlist")))
        for name, judged in zip(document["qimlist"], document["gnd"], strict=True):
            query = Query(names.query(name, "qimlist"), _box(*map(round, judged["bbx"])))
            lists = {kind: {rows[number] for number in judged[kind]} for kind in ("easy", "hard", "junk")}
            for setup, kinds in _RELEVANT.items():
                relevant = {row for kind in kinds for row in lists[kind]}
                junk = tuple(set.union(*lists.values()) - relevant)
                cases[setup].append(Case(query, (np.array(sorted(relevant), int),), ignored=junk))
    except CbirError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise CbirError(f"{file} is not revisited Oxford's imlist, qimlist and gnd: {error!r}") from None
    names.check()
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
        self[:] = _numbers(state[4], state[2]) if isinstance(state[2], _Recorded) else []


def _numbers(data: bytes | str, dtype: _Recorded, *_: object) -> list[Any]:
    data = data.encode("latin1") if isinstance(data, str) else data
    return list(np.frombuffer(data, dtype.order + dtype.arguments[0]).tolist())


class _DataOnly(pickle.Unpickler):
    """Reads lists, dictionaries, numbers and text. It imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[str, Any] = dict.fromkeys(["_reconstruct", "ndarray", "dtype"], _Recorded)
        stand_ins |= {"_frombuffer": _numbers, "scalar": lambda dtype, data: _numbers(data, dtype)[0]}
        stand_ins |= {"encode": lambda text, _: text, "bytes": lambda: b""}  # How protocol 2 writes bytes.
        if name not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return stand_ins[name]
