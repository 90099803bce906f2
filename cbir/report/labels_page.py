"""The page of a labelling: each label's pictures, the least sure first."""

from typing import NamedTuple

from cbir.analysis.labels import Label, Labelling
from cbir.paths import PathLike
from cbir.report.page import MAX_PICTURES, fair_share, write_page
from cbir.report.thumbnails import Details


class Section(NamedTuple):
    label: str | None
    shown: list[Label]
    total: int


def write_labels_page(labelling: Labelling, file: PathLike, *, details: Details = None) -> None:
    """Write one self-contained HTML page. If it cannot hold every picture, it leaves out each label's surest."""
    groups: dict[str | None, list[Label]] = {name: [] for name in labelling.names}
    for each in sorted(labelling, key=lambda each: (each.confidence, each.path in labelling.examples)):
        groups.setdefault(each.label, []).append(each)
    if None in groups:
        groups[None].reverse()  # Those that came nearest to getting a label are the ones worth a look.
    most = fair_share([len(group) for group in groups.values()], MAX_PICTURES)
    sections = [Section(label, group[:most], len(group)) for label, group in groups.items()][:MAX_PICTURES]
    pictures = [each.path for section in sections for each in section.shown]
    note = f"Showing {len(pictures):,} of {len(labelling):,} pictures: the least sure of each label."
    write_page(
        "labels.html",
        file,
        pictures,
        labelling=labelling,
        sections=sections,
        details=details,
        note=note if len(pictures) < len(labelling) else "",
    )
