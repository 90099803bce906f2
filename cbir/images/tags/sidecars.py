"""Which XMP and Google Takeout files in a picture's folder describe it."""

import os
import re
from collections.abc import Container, Iterator

_SUPPLEMENT = b".supplemental-metadata"
_ENDINGS = [_SUPPLEMENT[:length] for length in range(len(_SUPPLEMENT), -1, -1)]
_LONGEST_STEM = 46  # Takeout cuts a sidecar's name to this many characters, before any `(1)` and `.json`.
_EDITED = "edited bearbeitet bewerkt editado editat edytowane modificato modifié redigeret redigert redigerad muokattu"
_VARIANT = re.compile(
    rb"(.+?)(\(\d+\))?(?:-(?:%s))?(\(\d+\))?"
    % "|".join([*_EDITED.split(), "ha editado", "編集済み"]).encode(),
    re.DOTALL,
)


def sidecars_of(name: bytes, siblings: Container[bytes]) -> list[bytes]:
    """The names of a picture's sidecars, in order of precedence.

    Args:
        name: The picture's file name, such as `IMG_1.jpg`.
        siblings: The names of the `.xmp` and `.json` files in its folder.
    """
    if not siblings:
        return []
    stem, suffix = os.path.splitext(name)
    xmp = (name + b".xmp", name + b".XMP", stem + b".xmp", stem + b".XMP")
    found = [sidecar for sidecar in dict.fromkeys(xmp) if sidecar in siblings]
    for original, number in _originals(stem):
        whole, ending = original + suffix, number + b".json"
        starts = [whole + supplement for supplement in _ENDINGS]
        if len(whole) > _LONGEST_STEM:
            starts.append(os.fsencode(os.fsdecode(whole)[:_LONGEST_STEM]))
        for start in *starts, original:
            if start + ending in siblings:
                return [*found, start + ending]
    return found


def _originals(stem: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The stems that Takeout may have made this one from, each with the number that it added.

    A second `a.jpg` becomes `a(1).jpg`, whose sidecar is `a.jpg(1).json`. `a-edited.jpg` shares that of `a.jpg`.
    """
    match = _VARIANT.fullmatch(stem) if b"-" in stem or b"(" in stem else None
    if not match or match[1] == stem:
        yield stem, b""
    elif number := match[2] or match[3]:
        yield from ((match[1], number), (stem, b""), (match[1] + number, b""))
    else:
        yield from ((stem, b""), (match[1], b""))
