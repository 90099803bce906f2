"""Tables. The header says what each column is. A column that could change the figures is used or refused."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from cbir.errors import CbirError, UsageError
from cbir.evaluation.task import Image, Truth
from cbir.evaluation.truth.cases import JUNK, from_grades, from_labels
from cbir.evaluation.truth.names import END, Names, folded, has_suffix
from cbir.search.query import Query

log = logging.getLogger("cbir")

NO_VALUE = re.compile(r"#N/A|#[A-Z/0]+[!?]|(?i:n/a|nan|null)")  # What spreadsheets and data frames write.
NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]+)?([eE][-+][0-9]{1,2})?")
Row = tuple[str, list[str]]
"""Where in the file a row is, and its cells."""

# Words that say only that a column names images, or number it.
_FILLER = r"\b(((file)?(path|name)|file|image|img|photo|picture|id|doc)s?|docid|docno|list|[0-9]+|[abxy])\b"
_ROLES = {  # A title has the first role that matches all of it but the filler: `query_image_id` is `query`.
    "image": "|gallery|reference|corpus|target|database|candidates?|results?|answers?",
    "query": "query|queries|qid|topic|anchor|probe",
    "text": "(query )?(text|captions?|sentences?)",
    "relevant": "((is|true|correct|gt|ground truth|rel|relevant|match|matches|pos|positives?|similar|expected"
    "|good|ok|easy|hard|matching|results?) ?)+",
    "negative": "(hard )?neg(atives?)?|(not|non) relevant|irrelevant|dissimilar",
    "junk": "junk|ignored?|excluded?|distractors?",
    "grade": r"(relevance )?(grade|score|judge?ment)|relevance( label)?|(is )?(same( \w+)?|duplicate)",
    "note": r".*\b(notes?|comments?|remarks?|confidence|count|num|size|super|parent|iteration)\b.*",
    "split": r"(\w+ )?(split|partition)|usage|evaluation status",
    "label": r"(\w+ ){0,2}(labels?|class(es)?|categor(y|ies)|group|cluster|tags?|keywords)( \w+)?",
    "item": "item|product|landmark|instance|identity|person|pid",
    # Any other title that may give rows a part to play, such as is_query.
    "mark": r".*\b(query|gallery|train\w*|test|val|valid\w*|split|junk|ignored?|excluded?|distractor)\b.*",
}
_PLURAL = re.compile("labels|classes|categories|(?<![a-z])tag|keywords", re.IGNORECASE)
_BRACKETED = re.compile(r"^[\[({](.*)[\])}]$")  # A Python list, tuple or set.
_SEVERAL = "for several, title the column labels"
_SPLITS = {"probe": "query", "testing": "test", "training": "train", "valid": "val", "validation": "val"}
_SPLITS |= dict.fromkeys(["index", "database", "db", "reference"], "gallery")
_SPLITS |= {part: part for part in [*_SPLITS.values(), "public", "private", "ignored"]}
_FLAGS = dict.fromkeys(["1", "yes", "y", "true", "positive", "relevant", "same"], 1.0)
_FLAGS |= dict.fromkeys(["0", "no", "n", "false", "negative", "irrelevant", "different"], 0.0)


def roles_of(header: list[str], label_column: str | None = None) -> list[str]:
    """What each column is: a key of `_ROLES`, or '' if its title is unknown."""
    titles = list(map(_in_words, header))
    roles = list(map(_role, header))

    def recast(old: str, new: str, title: str = ".*") -> None:
        for at in range(len(roles)):
            if roles[at] == old and re.fullmatch(title, titles[at]):
                roles[at] = new

    recast("relevant", "relevant" if "easy" in titles else "", "hard")  # Alone, it may mean hard negatives.
    recast("item", "note" if "label" in titles else "label")
    if label_column and _in_words(label_column) in titles:
        recast("label", "note")
        at = titles.index(_in_words(label_column))
        roles[at], titles[at] = "label", "label"
    if {"id", "images"} <= set(titles) and not {"query", "label"} & set(roles):  # Google Landmarks.
        recast("image", "query", "id")
    for alike in ["image"], ["query", "text"]:  # Beside `image`, `image_id` is only a note.
        if sum(map(roles.count, alike)) > 1:
            recast(alike[0], "note", ".*id")
    images = sorted(title for title, role in zip(titles, roles, strict=True) if role == "image")
    is_pair = re.fullmatch(r"(.+) [1ax],\1 [2by]", ",".join(images))
    if "query" not in roles and "label" in roles and not is_pair:
        recast("text", "note")
        return roles
    if images and not {"query", "text"} & set(roles) and (is_pair or "relevant" in roles):
        recast("image", "query", images[0])  # As in image1,image2 and image,similar.
    recast("image", "note" if titles[0] == "id" else "image", "id")  # The number of the row.
    recast("relevant", "grade" if "image" in roles else "relevant")  # As in query,image,relevant.
    recast("label", "grade", "label")
    recast("label", "note" if "relevant" in roles else "")  # The class of the query.
    return roles


def is_header(cells: list[str], names: Names, label_column: str | None, separator: str = ",") -> bool:
    """Whether a row holds the titles of columns. One that was cut at spaces or a colon may be a sentence."""
    if len(cells) < 2 or any(map(has_suffix, cells)):
        return False
    if any(map(names.exists, cells[:9])) and all(names.exists(c) or re.search("[0-9]", c) for c in cells[:9]):
        return False  # Names such as img_1 are made of the same words as titles.
    roles = roles_of(cells[:999], label_column)
    if separator in ": ":
        return all(roles) or {"image", "label"} <= {*roles}
    return "label" in roles or "query" in roles or (sum(map(bool, roles)) > 1 and {*roles} != {"image"})


class Column(NamedTuple):
    title: str
    role: str
    cells: list[str]

    def holds_flags(self) -> bool:
        return any(self.cells) and all(cell.lower() in _FLAGS for cell in self.cells)


class Table:
    """Rows under a header: images with their labels, or queries with their answers."""

    def __init__(self, header: Row, rows: list[Row], names: Names, label_column: str | None = None) -> None:
        self._where, self._titles = header
        self._rows, self._names, self._chosen, self._columns = rows, names, label_column, []
        if label_column and _in_words(label_column) not in map(_in_words, self._titles):
            raise UsageError(f"{names.source} has no column {label_column!r}, only {', '.join(self._titles)}")
        for at, role in enumerate(roles_of(self._titles, label_column)):
            cells = [cells[at] if at < len(cells) else "" for _, cells in rows]
            values = {_SPLITS.get(cell.lower(), cell) for cell in cells} if role in ("", "mark") else set()
            role = "split" if len(values) < 8 and values & {"query", "gallery", "test", "train"} else role
            if role or (any(cells) and (at or self._titles[0])):  # pandas numbers rows under an empty title.
                self._columns.append(Column(self._titles[at], role, cells))

    def read(self, protocol: str = "lists") -> list[Truth]:
        return self._judged(protocol) if self._with("query", "text") else [self._labelled()]

    def _labelled(self) -> Truth:
        """Images that share a label are relevant to each other. A split divides queries from gallery."""
        names, (image, label) = self._names, self._image_and_label()
        parts = self._parts("test" if "super_class_id" in self._titles else "")  # Stanford Online Products.
        asks, answers = ("query", "gallery") if {"query", "gallery"} & {*parts} else ("test", "test")
        if any(parts) and {*parts} & {"query", "gallery", "test"} != {asks, answers}:
            raise self._refused(self._with("split")[0], "needs either query and gallery rows, or test rows")
        tags, gallery = self._tags(label), np.full(len(names.index), not any(parts))
        labels: dict[Image, list[str]] = {}
        queries, plural = [], _PLURAL.search(label.title)
        for (where, cells), name, cell, part in zip(self._rows, image.cells, label.cells, parts, strict=True):
            if len(cells) > len(self._titles):
                raise names.error(where, "more cells than the header has; put the label in quotes")
            if NO_VALUE.fullmatch(cell):
                raise names.error(where, f"{name!r} has no label; give it one, or leave the cell empty")
            if part == answers:
                gallery[names.row(name, where)] = True
            is_query = part in ("", asks)
            found = names.query(name, where, anywhere=part == "query") if is_query else names.find(name)
            if found is not None and tags[cell]:
                if (before := labels.get(found, tags[cell])) != tags[cell] and not plural:
                    raise names.error(where, f"{name!r} is already labelled {before[0]!r}; {_SEVERAL}")
                labels[found] = list(dict.fromkeys(before + tags[cell]))
                queries += [found] * is_query
        return from_labels("labels", labels, dict.fromkeys(queries))._replace(gallery=gallery)

    def _image_and_label(self) -> tuple[Column, Column]:
        labels, others = self._with("label"), [column for column in self._columns if column.role != "label"]
        if not labels or not others:
            advice = "give --label, or title the columns path,label or query,relevant"
            raise self._refused(self._columns[-1], f"is not understood; {advice}")
        label, exists = labels[0], self._names.exists
        files = [c for c in others if any(map(exists, filter(has_suffix, c.cells[:999])))]
        image = max(files or others, key=lambda c: (c.role == "image", any(map(exists, c.cells[:9]))))
        for other in labels[1:]:  # Such as class_id beside class_name, which give the same classes.
            pairs = set(zip(other.cells, label.cells, strict=True))
            if not len(pairs) == len({*other.cells}) == len({*label.cells}):
                raise self._refused(other, f"may be the label, as may {label.title!r}; choose with --label")
        for other in (column for column in others if column is not image):
            if other.role in ("negative", "junk", "mark") or other.title.lower() == "gallery":
                raise self._refused(other, "marks rows; use a split column, or title it note")
            if other in files and (label.holds_flags() or other.role == "relevant"):
                raise self._refused(other, "names images too; for pairs, write query,image,grade")
        return image, label

    def _tags(self, column: Column) -> dict[str, list[str]]:
        """The labels in each distinct cell. A JSON list holds several, and so may a plural or chosen column."""
        cells, tags, spellings = dict.fromkeys(column.cells), {}, dict[str, str]()
        plural = bool(_PLURAL.search(column.title) or (self._chosen and _shared_tags(cells, " *[|;] *")))
        for cell in cells:
            bare = cell.partition(" #")[0].strip()  # `cats # a note` is `cats`, if that is a label.
            text = _BRACKETED.sub(r"\1", bare if bare in cells and not cell.startswith("#") else cell)
            pieces = re.split("[|;,\n]" if plural and END not in text else END, text)
            written = [tag for piece in pieces if (tag := piece.strip(" '\""))]
            if len(written) > 2 and {*written} <= {"0", "1"}:
                raise self._refused(column, "holds a 0 or 1 for each class; list each image's classes")
            tags[cell] = [spellings.setdefault(" ".join(folded(tag).split()), tag) for tag in written]
        one_each = all(len(its) < 2 and END not in cell for cell, its in tags.items())
        if one_each and (tag := _hidden_tag(spellings, plural)):
            doubt = f"may hold tags such as {tag!r}; {_SEVERAL} and put | between them"
            if not self._chosen:
                raise self._refused(column, f"{doubt}; otherwise give --label {column.title!r}")
            log.warning(f"each cell of {column.title!r} is read as one label, but {doubt}")
        return tags

    def _judged(self, protocol: str) -> list[Truth]:
        """Each row gives a query, its answers (relevant unless their grade is 0), and any negatives or junk."""
        names, (query, answers) = self._names, self._query_and_answers()
        grades, marked = self._with("grade"), self._with("negative", "junk")
        judged: dict[Query, dict[int, float]] = defaultdict(dict)
        part_of, left_out = {}, set[object]()
        for at, ((where, cells), part) in enumerate(zip(self._rows, self._parts("test"), strict=True)):
            if part not in ("test", "query", "public", "private"):
                unused = names.listed(column.cells[at] for column in self._with("query") + answers + marked)
                left_out.update(map(names.find, unused))
                continue
            found = names.listed([*(column.cells[at] for column in answers), *cells[len(self._titles) :]])
            lists = [(found, self._grade(grades[0].cells[at], where) if grades else 1)]
            lists += [(names.listed([c.cells[at]]), JUNK if c.role == "junk" else 0) for c in marked]
            for cell in query.cells[at].removesuffix(END).split(END):
                asked = Query(text=cell) if query.role == "text" and cell else Query(names.query(cell, where))
                known, part_of[asked] = judged[asked], part
                for name, grade in ((name, grade) for its, grade in lists for name in its):
                    if known.setdefault(names.row(name, where), grade) != grade:
                        raise names.error(where, f"{name!r} is judged twice for this query, and differently")
        # Images that only training rows name take no part, and neither do Google Landmarks' queries.
        subsets = [subset for subset in ("public", "private") if subset in part_of.values()]
        asking = {asked.image for asked in judged}
        left_out = (left_out | asking if subsets else left_out - asking).difference(*judged.values())
        gallery = np.array([row not in left_out for row in range(len(names.index))])
        truth = from_grades(protocol, judged, names.index.paths)._replace(gallery=gallery)
        if not subsets:
            return [truth]
        cases = {f"landmarks-{s}": [c for c in truth.cases if part_of[c.query] == s] for s in subsets}
        cases = {"landmarks": truth.cases} | (cases if len(cases) > 1 else {})
        return [truth._replace(protocol=name, cases=cases[name], headline="mAP@100") for name in cases]

    def _query_and_answers(self) -> tuple[Column, list[Column]]:
        (query, *unclear), grades = self._with("text") + self._with("query"), self._with("grade")
        answers = self._with("relevant", "image") + [column for column in self._with("") if not column.title]
        unclear += grades[1:] + [column for column in self._with("", "mark") if column.title]
        unclear += filter(Column.holds_flags, self._with("negative", "junk"))
        if not answers or (grades and query is self._columns[-1] and query.holds_flags()):  # path,label,query
            unclear.append(query)
        if unclear:
            raise self._refused(unclear[0], "is not understood; title it relevant, junk, grade or note")
        if re.search("topic|q.*id", query.title.lower()) and all(map(NUMBER.fullmatch, query.cells)):
            self._check_topic_numbers(query.cells, answers[0].cells)
        return query, answers

    def _check_topic_numbers(self, topics: list[str], images: list[str]) -> None:
        """Refuse topics such as 1, 2, 3, unless the judgements go both ways, which shows that they are images."""
        pairs = set(zip(topics, images, strict=True))
        unproven = {*topics} - {topic for topic, image in pairs if (image, topic) in pairs}
        if unproven and not self._names.folders.query_folders:
            numbers = sorted({int(float(topic)) for topic in {*topics}})
            doubt = f"{self._names.source}: topics {numbers[0]} to {numbers[-1]} may not be names of images"
            if numbers[-1] - numbers[0] < 1.5 * len(numbers):
                raise CbirError(f"{doubt}; write each query's file name, or give their folder as --queries")
            log.warning(f"{doubt}, but are taken as such")

    def _parts(self, default: str) -> list[str]:
        """Each row's part of the split. Validation rows are the test set where there is no other."""
        parts = [default] * len(self._rows)
        for number, column in enumerate(self._with("split")):
            parts = [_SPLITS.get(folded(cell), "") for cell in column.cells]
            if number or "" in parts:
                at = 0 if number else parts.index("")
                why = "is a second split" if number else f"holds {column.cells[at]!r} on {self._rows[at][0]}"
                raise self._refused(column, f"{why}; write query, gallery, test or train, or title it note")
        return parts if {"test", "query"} & {*parts} else ["test" if p == "val" else p for p in parts]

    def _grade(self, text: str, where: str) -> float:
        if text.lower() not in _FLAGS and not NUMBER.fullmatch(text):
            raise self._names.error(where, f"{text!r} is not a grade; write 0 for not relevant, or 1 and up")
        return max(float(text), 0) if NUMBER.fullmatch(text) else _FLAGS[text.lower()]

    def _with(self, *roles: str) -> list[Column]:
        return [column for column in self._columns if column.role in roles]

    def _refused(self, column: Column, why: str) -> CbirError:
        return self._names.error(self._where, f"the column {column.title!r} {why}")


def _hidden_tag(labels: Collection[str], plural: bool) -> str | None:
    """A tag that some labels seem to share, although each was read as one; or None."""
    # Bars, semicolons and spaces between numbers are seldom part of a label, so any piece that recurs counts.
    counts = Counter(tag for label in labels for tag in {*re.split(r" *[|;] *|(?<=\d) (?=\d)", label)})
    tags = {tag for tag in counts if counts[tag] > 1} | _shared_tags(labels, "'?, *'?")
    spaced, words = _shared_tags(labels, "[ /]"), {*re.split("[ /]", " ".join(labels))}
    return min(tags | spaced if plural or 2 * len(spaced) > len(words) else tags, default=None)


def _shared_tags(cells: Collection[str], marks: str) -> set[str]:
    """The pieces that follow another in one cell and come first in some other, as the words of a label seldom do."""
    cuts = [re.split(marks, cell) for cell in cells]
    return {cut[0] for cut in cuts} & {piece for cut in cuts for piece in cut[1:]}


def _role(title: str) -> str:
    rest = " ".join(re.sub(_FILLER, "", _in_words(title.partition("(")[0])).split())
    matching = (role for role, pattern in _ROLES.items() if re.fullmatch(pattern, rest))
    return next(matching, "") if re.match(r"[^(]*[A-Za-z]{2}", title) else ""


def _in_words(title: str) -> str:
    """`imageID_2` as `image id 2`."""
    return " ".join(re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+|\d+", title)).lower()
