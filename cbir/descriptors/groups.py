"""Names that stand for several descriptors, as in `cbir index -d mpeg7` and `cbir eval -d mpeg7`."""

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


def expand_groups(names: Iterable[str], stored: Container[str] = ()) -> list[str]:
    """The names, with each group's replaced by its members, and without repeats.

    A name that is `stored` in the index, or that a plug-in has taken, means that descriptor and not a group.
    """
    expanded: list[str] = []
    for name in names:
        group = GROUPS.get(name.strip().lower().replace("mpeg-7", "mpeg7"))
        expanded += group if group and name not in stored and not plugins.is_known(name, FAMILIES) else [name]
    return list(dict.fromkeys(expanded))
