"""The page of an audit: each finding beside the picture that explains it."""

from typing import NamedTuple

from cbir.analysis.audit import Audit, Problem
from cbir.analysis.kinds import KINDS
from cbir.paths import PathLike
from cbir.report.page import MAX_PICTURES, fair_share, write_page
from cbir.report.thumbnails import Details


class Section(NamedTuple):
    kind: str
    title: str
    shown: list[Problem]
    total: int


def write_audit_page(audit: Audit, file: PathLike, *, details: Details = None) -> None:
    """Write one self-contained HTML page. If it cannot hold every finding, it keeps the worst of each kind."""
    kinds: dict[str, list[Problem]] = {}
    for each in audit:
        kinds.setdefault(each.kind, []).append(each)
    most = fair_share([len(found) for found in kinds.values()], MAX_PICTURES // 2)
    sections = [Section(kind, KINDS[kind], found[:most], len(found)) for kind, found in kinds.items()]
    shown = [each for section in sections for each in section.shown]
    note = f"Showing {len(shown):,} of {len(audit):,} findings: the worst of each kind."
    write_page(
        "audit.html",
        file,
        [path for each in shown for path in (each.path, each.other)],
        audit=audit,
        details=details,
        sections=sections,
        note=note if len(shown) < len(audit) else "",
    )
