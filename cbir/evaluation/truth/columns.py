"""What each column of a ground-truth table is: its role, which its title or the user gives."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from cbir.errors import CbirError, UsageError, unknown

FORMS = {
    "lists": ["query", "relevant"],
    "pairs": ["query", "relevant", "grade"],
    "triplets": ["query", "relevant", "negative"],
    "qrels": ["query", "note", "relevant", "grade"],
    "texts": ["text", "relevant"],
    "labels": ["image", "label"],
    "tags": ["image", "tags"],
}
"""The roles of each form's columns, in order."""

_THINGS = "item|product|landmark|instance|identity|person|pid"
# The titles of each role, in lower case and without the words of `_FILLER`: `Query_Image_ID` is `query`.
TITLES = {
    "image": "|gallery|reference|corpus|database|candidates?|results?",
    "query": "query|queries|qid|topic|anchor|probe",
    "text": "(query )?(text|captions?|sentences?)",
    "relevant": "((true|correct|expected|gt|ground truth|rel|relevant|match|matches|matching|pos|positives?|similar"
    "|good|ok|answers?|results?) ?)+",
    "negative": "(hard )?neg(atives?)?|(not|non) relevant|irrelevant|dissimilar",
    "junk": "junk|ignored?",
    "grade": r"grade|score|judge?ment|relevance( \w+)?|same( \w+)?|is (same|relevant|match|similar|correct|duplicate)",
    "split": "split|partition|usage|evaluation status",
    "note": "notes?|comments?|remarks?|iteration|unnamed|super class",
    "tags": r"(\w+ )?(labels|classes|categories|tags?|keywords)",
    "label": rf"(\w+ )?(label|class|category)( idx| index| group)?|group|cluster|{_THINGS}",
}
_FILLER = r"\b(((file)?(path|name)|file|image|img|photo|picture|id|doc)s?|docid|docno|list|[0-9]+|[abxy])\b"


class Layout(NamedTuple):
    """What the user has said about a file of ground truth."""

    form: str | None = None
    columns: Mapping[str, str] = MappingProxyType({})
    """The roles of some columns, by title or by number from 1."""
    wants_labels: bool = False
    """The command takes only labels, so a table that could be labels or lists is read as labels."""
    wants_numbers: bool = False
    """The labels are ratings: a comma in one does not separate tags, and an image may be rated several times."""
    for_audit: bool = False
    """The command reads the split for itself and reports the skipped files, so neither is a fault of the table."""

    def check(self) -> None:
        if self.form is not None and self.form not in FORMS:
            raise unknown("form", self.form, FORMS)
        for role in self.columns.values():
            if role not in TITLES:
                raise unknown("role", role, TITLES)

    @property
    def columns_by_title(self) -> dict[str, str]:
        return {in_words(column): role for column, role in self.columns.items() if not column.isdigit()}

    def chosen(self, titles: list[str], source: str) -> dict[int, str]:
        """The roles that the user gave, by position."""
        places = {str(at + 1): at for at in range(len(titles))}
        places |= {in_words(title): at for at, title in enumerate(titles)}
        for column in self.columns:
            if in_words(column) not in places:
                raise UsageError(f"{source} has no column {column!r}, only {', '.join(titles)}")
        return {places[in_words(column)]: role for column, role in self.columns.items()}


class Unclear(CbirError):
    """The ground truth fits no form, or several. `advice` says how to fix the file; `option`, what to pass instead."""

    def __init__(self, advice: str, option: str = "") -> None:
        super().__init__(f"{advice}, or give {option}" if option else advice)
        self.advice = advice


def in_words(title: str) -> str:
    """`imageID_2` as `image id 2`."""
    return " ".join(re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+|\d+", title)).lower()


def role_of(title: str) -> str:
    """The role that a title stands for, or '' if it is unknown. A remark in brackets is no part of it."""
    title = in_words(title.partition("(")[0])
    rest = " ".join(re.sub(_FILLER, "", title).split())
    matching = (role for role, titles in TITLES.items() if re.fullmatch(titles, rest))
    return next(matching, "") if re.search("[a-z]{2}", title) else ""


def roles_of(header: list[str], chosen: Mapping[int, str], form: str | None) -> list[str]:
    """The role of each column: as the user says, or else by its title and the titles beside it."""
    titles, roles = list(map(in_words, header)), list(map(role_of, header))

    def recast(old: str, new: str, title: str = ".*") -> None:
        for at, role in enumerate(roles):
            if role == old and at not in chosen and re.fullmatch(title, titles[at]):
                roles[at] = new

    for at, role in chosen.items():
        for rival in {"label", "tags"} if role in ("label", "tags") else ():
            recast(rival, "note")
        roles[at] = "tags" if (role, roles[at]) == ("label", "tags") else role
    roles[0] = roles[0] or ("" if header[0] else "note")  # pandas numbers rows under an empty title.
    if titles == ["id", "images", "usage"]:  # Google Landmarks.
        recast("image", "query", "id")
    if "label" in titles:
        recast("label", "note", f"({_THINGS}).*")
    for alike in ["image"], ["query", "text"]:  # As `image_id` beside `image`.
        if any(role in alike and not title.endswith("id") for role, title in zip(roles, titles, strict=True)):
            recast(alike[0], "note", ".*id")
    if not {"query", "text"} & {*roles}:
        if roles.count("image") == 2:  # image1,image2
            recast("image", "query", ".+ [1ax]")
        elif "relevant" in roles and not {"label", "tags"} & {*roles}:  # image,similar
            recast("image", "query")
    if "query" in roles:
        recast("label", "grade", "label")
        recast("", "image", "target( image)?")
        recast("image", "note" if titles[0] == "id" else "image", "id")  # The number of the row.
    if {"query", "text"} & {*roles} and [r for r in roles if r in ("image", "relevant")] == [
        "image",
        "relevant",
    ]:
        recast("relevant", "grade")  # query,image,relevant
    if form:  # The form's roles that no title gives go to the remaining columns, in order.
        wanted = FORMS[form]
        roles = ["relevant" if role == "image" and "image" not in wanted else role for role in roles]
        taken = {roles.index(role) for role in wanted if role in roles} | {*chosen}
        free = [at for at, role in enumerate(roles) if at not in taken and role not in ("note", "split")]
        missing = [role for role in wanted if role not in roles] + ["relevant"] * len(free) * (
            form == "lists"
        )
        for at, role in zip(free, missing, strict=False):
            roles[at] = role
    return roles
