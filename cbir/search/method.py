"""The text of a method, `DESCRIPTOR[/METRIC][@WEIGHT]` joined by `+`, and the scorer that it describes."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from cbir import metrics, spelling
from cbir.descriptors import DEFAULT, FAMILIES, Descriptor
from cbir.errors import CbirError, UsageError, unknown
from cbir.metrics import Form, Rows
from cbir.search.query import Query
from cbir.search.scoring import Fused, Scorer, Term
from cbir.search.shelf import Shelf

FUSIONS = ("gauss", "raw")
_FOR_COLORS = ("hsv166", "rgb", "hist", "opponent", "gch")
_FOR_PLACES = ("layout", "pyramid", "lch", "color-regions")


class Method(NamedTuple):
    name: str
    """The canonical text, with every metric spelt out."""
    descriptors: list[str]
    scorer: Scorer


def read_method(text: str, shelf: Shelf, metric: str | None = None, fusion: str = "gauss") -> Method:
    """The method that `text` spells. `metric` serves the terms that name none."""
    if fusion not in FUSIONS:
        raise unknown("fusion", fusion, FUSIONS)
    names, descriptors, scorers = [], [], []
    for term in text.split("+"):
        term, at, weight_text = term.partition("@")
        descriptor_text, slash, metric_text = term.partition("/")
        weight = _weight(weight_text) if at else 1.0
        chosen = metrics.canonical(metric_text) if slash else metric and metrics.canonical(metric)
        descriptor = stored_name(descriptor_text, shelf)
        form, usual = _form_and_metric(descriptor, shelf.matrices(descriptor))
        chosen = chosen or metrics.canonical(usual)
        names.append(f"{descriptor}/{chosen}" + (f"@{spelling.show(weight)}" if weight != 1 else ""))
        descriptors.append(descriptor)
        scorers.append((_scorer(descriptor, chosen, form, shelf, fusion), weight))
    if not any(weight for _, weight in scorers):
        raise UsageError("some term of a method must have a weight above 0")
    scorer = scorers[0][0] if len(scorers) == 1 else Fused(scorers, raw=fusion == "raw")
    return Method("+".join(names), list(dict.fromkeys(descriptors)), scorer)


def default_descriptor(stored: Sequence[str], queries: Sequence[Query] = ()) -> str:
    """The default if it is stored, or else the first; but queries that are all about colours prefer histograms."""
    preferred = [DEFAULT]
    if queries and all(query.color is not None or query.at is not None for query in queries):
        placed = any("@" in str(query.color) for query in queries)
        preferred = [*(_FOR_PLACES if placed else _FOR_COLORS), DEFAULT]
    return next((name for name in preferred if name in stored), stored[0])


def stored_name(text: str, shelf: Shelf) -> str:
    """The name under which the index stores a descriptor, however it is spelt."""
    if text.strip() in shelf.columns:
        return text.strip()
    family = spelling.split(text)[0]
    if family not in FAMILIES:
        raise unknown("descriptor", family, {*FAMILIES, *shelf.columns})
    descriptor = Descriptor(text)
    if descriptor.name not in shelf.columns:
        Descriptor.checked(text)  # Advise no command that would be refused.
        command = shlex.join(["cbir", "index", "-i", shelf.stores[0].path, "-d", descriptor.name])
        raise CbirError(
            f"{descriptor.name} is not in the index, which has {', '.join(shelf.columns)}; add it: {command}"
        )
    return descriptor.name


def _weight(text: str) -> float:
    try:
        if 0 <= (weight := float(text)) <= 1e6:
            return weight
    except ValueError:
        pass
    raise UsageError(
        f"a weight must be a number from 0 to a million, not {text!r}; a term is DESCRIPTOR[/METRIC][@WEIGHT]"
    )


def _form_and_metric(name: str, matrices: Sequence[Rows]) -> tuple[Form, str]:
    if spelling.split(name)[0] not in FAMILIES:  # Vectors that were computed elsewhere.
        return Form(histogram=not any(rows.signed for rows in matrices)), "l2"
    descriptor = Descriptor(name)
    return descriptor.form, descriptor.metric


def _scorer(descriptor: str, text: str, form: Form, shelf: Shelf, fusion: str) -> Scorer:
    metric = metrics.suitable(text, form, descriptor, shelf.matrices(descriptor))
    if metric.name != "parts":
        return Term(descriptor, metric)
    parts = [
        (
            Term(
                descriptor,
                metrics.suitable(part.metric, part.form, descriptor, []),
                slice(part.start, part.stop),
            ),
            part.weight,
        )
        for part in form.parts
    ]
    return Fused(parts, raw=fusion == "raw")
