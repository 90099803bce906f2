"""Ground truth that lies in the images' own names and folders."""

import logging
import os
import re
from collections import Counter, defaultdict
from itertools import zip_longest

from cbir.errors import CbirError
from cbir.evaluation.task import Folders, Image, Truth
from cbir.evaluation.truth.cases import from_labels
from cbir.search.index import Index
from cbir.text import counted

log = logging.getLogger("cbir")


def by_folder(index: Index, folders: Folders) -> Truth:
    """Images in the same folder are relevant to each other. In `--queries`, `cat` asks for the gallery's `cat`."""
    places = {image: os.path.dirname(os.path.abspath(path)) for image, path in folders.images.items()}
    ranked = {place for image, place in places.items() if not folders.asks(image)}
    if len(ranked) < 2:
        raise CbirError("-g folders needs a folder for each class, but all the images are in one")
    levels = zip_longest(*(place.split(os.sep) for place in ranked))
    shared = next(depth for depth, names in enumerate(levels) if len(set(names)) > 1)
    labels = {place: os.sep.join(place.split(os.sep)[shared:]) or os.curdir for place in ranked}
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
    digits = re.search(r"[0-9]+$", os.path.splitext(os.path.basename(path))[0])
    return int(digits[0]) if digits else None


def _numbers(folders: Folders, protocol: str, published: str) -> dict[Image, int]:
    """Each image's number, in rising order. Beside names of the `published` form, any others are distractors."""
    paths = folders.images
    members = [image for image in paths if re.fullmatch(rf"{published}\.\w+", os.path.basename(paths[image]))]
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
    log.warning(
        f"the images' numbers may count from 0 or 1: classes are taken as {first} to {first + 99} and so on; "
        "if that is wrong, give a file of path,label rows"
    )
    return first
