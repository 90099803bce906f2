"""Names that stand for several descriptors, as in `cbir index -d mpeg7` and `cbir eval -d mpeg7`."""

import re
from collections.abc import Container, Iterable

from cbir import plugins
from cbir.descriptors.base import FAMILIES

_MPEG7 = (
    *("scalable-color", "color-structure", "dominant-color", "color-layout"),
    *("edge-histogram", "homogeneous-texture", "region-shape", "contour-shape"),
)
_LIRE = ("cedd", "fcth", "jcd", "phog", "gabor", "tamura", "scalable-color", "color-layout", "edge-histogram")
_SHAPES = ("qbic-shape", "hu", "zernike", "region-shape", "contour-shape")
_PHOTOBOOK = ("eigenimage", "modal-shape", "wold")
_OTHERS = ("hsv166", "moments", "ccv", "correlogram", "wavelet", "lbp", "gist")

GROUPS = {
    "classic": tuple(dict.fromkeys([*_OTHERS, *_MPEG7, *_LIRE, *_SHAPES, *_PHOTOBOOK])),
    "mpeg7": _MPEG7,
    "lire": _LIRE,
    "photobook": _PHOTOBOOK,
    "shapes": _SHAPES,
}
SUMMARIES = {
    "classic": "The descriptors of a classic comparison: the other groups, and seven more that are often taught.",
    "mpeg7": "The MPEG-7 standard's descriptors of colour, texture and shape.",
    "lire": "Descriptors that the Java library LIRE also has.",
    "photobook": "The three models of Pentland, Picard and Sclaroff's Photobook: appearance, shape and texture.",
    "shapes": "Descriptors of one object's shape, for logos, letters and cut-outs.",
}
USE = (
    "`index` stores each member of a group, `eval` scores them one by one, and `query` fuses them. Each member gets "
    "the group's options, as in `-d mpeg7:light=grey-world`."
)


def expand_groups(names: Iterable[str], stored: Container[str] = ()) -> list[str]:
    """The names or methods, with each group replaced by its members, and without repeats.

    Each member gets the group's options, metric and weight. In a sum such as `mpeg7+lbp`, the members are added.
    A name that is `stored` in the index, or that a plug-in has taken, means that descriptor and not a group.
    """
    expanded: list[str] = []
    for name in names:
        terms = [name] if name in stored else name.split("+")
        members = [member for term in terms for member in _members(term, stored)]
        expanded += members if len(terms) == 1 else ["+".join(members)]
    return list(dict.fromkeys(expanded))


def group_name(typed: str) -> str:
    """A name as `GROUPS` would spell it."""
    return typed.strip().lower().replace("mpeg-7", "mpeg7")


def _members(term: str, stored: Container[str]) -> list[str]:
    """The terms that `NAME[:OPTIONS][/METRIC][@WEIGHT]` stands for."""
    name = re.split("[:/@]", term)[0]
    group = GROUPS.get(group_name(name))
    if not group or term.strip() in stored or name.strip() in stored or plugins.is_known(name, FAMILIES):
        return [term]
    return [member + term.removeprefix(name) for member in group]
