"""Tables. The header says what each column is. A column that could change the figures is used or refused."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from cbir.errors import CbirError, UsageError
from cbir.evaluation.task import Image, Truth
from cbir.evaluation.truth.cases import JUNK, Judgement, from_judgements, from_labels
from cbir.evaluation.truth.names import Names, folded, has_suffix
from cbir.search.query import Query

log = logging.getLogger("cbir")

NO_VALUE = re.compile(r"#N/A|#[A-Z/0]+[!?]|(?i:n/a|nan|null)")  # What spreadsheets and data frames write.
NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]+)?([eE][-+][0-9]{1,2})?")
Row = tuple[str, list[str]]
"""Where in the file a row is, and its cells. A NUL ends each item of a cell that was a JSON list."""

_ROLES = {  # A title has the first role that one of its words has.
    "negative": "not|non|neg|negatives?|irrelevant|dissimilar",
    "junk": "junk|ignored?|excluded?|distractors?|(is|in|for) (query|gallery|train|training|test)",
    "note": "notes?|comments?|remarks?|confidence|count|n|num|size|super|parent|iteration",
    "split": "split|partition|usage|evaluation|^(train|test)$",
    "text": "text|captions?|sentences?",
    "label": "labels?|class|classes|category|categories|group|cluster|tags?|keywords",
    "grade": "grade|relevance|score|judge?ment|same|duplicate",
    "relevant": "relevant|rel|match|matches|pos|positives?|similar|expected|good|ok|easy|hard",
    "query": "query|queries|qid|topic|anchor|probe",
    "item": "item|product|landmark|instance|identity|person|pid",
    "image": "(file)?(paths?|names?)|files?|images?|img|photo|picture|id|doc(id|no)?|gallery|reference",
}
_ANSWERS_TITLE = re.compile(  # Any other word may reverse the meaning, as in `wrong_image` or `no_match`.
    rf"(({_ROLES['image']}|{_ROLES['relevant']}|{_ROLES['grade']}|same \w+|label|is|true|correct|gt|ground|truth"
    r"|corpus|target|database|candidates?|results?|answers?|list|[0-9]+|[abxy])( |$))*"
)
_PLURAL = re.compile("labels|classes|categories|(?<![a-z])tag|keywords", re.IGNORECASE)
_IF_SEVERAL = "for several labels an image, title the column labels"
_SPLITS = {"probe": "query", "testing": "test", "training": "train", "valid": "val", "validation": "val"}
_SPLITS |= dict.fromkeys(["index", "database", "db", "reference"], "gallery")
_SPLITS |= {part: part for part in [*_SPLITS.values(), "public", "private", "ignored"]}
_FLAGS = dict.fromkeys(["1", "yes", "y", "true", "positive", "relevant", "same"], 1.0)
_FLAGS |= dict.fromkeys(["0", "no", "n", "false", "negative", "irrelevant", "different"], 0.0)


class Column(NamedTuple):
    title: str
    role: str
    cells: list[str]


def roles_of(header: list[str], label_column: str | None = None) -> list[str]:
    """What each column is, from the titles alone. An unknown title has the role ''."""
    titles = list(map(_in_words, header))
    roles = [next((r for r in _ROLES if re.search(rf"\b({_ROLES[r]})\b", title)), "") for title in titles]

    def recast(old: str, new: str, title: str = ".*") -> None:
        """Change the role of the columns whose title matches a pattern."""
        for at in range(len(roles)):
            roles[at] = new if roles[at] == old and re.fullmatch(title, titles[at]) else roles[at]

    recast("item", "note" if "label" in titles else "label")
    recast("relevant", "", ".*" if {"path", "label"} <= {*titles} else "")
    recast("relevant", "", "" if "easy" in titles else "hard")  # By itself, it may mean hard negatives.
    if label_column and _in_words(label_column) in titles:
        recast("label", "note")
        roles[titles.index(_in_words(label_column))] = "label"
    # The first column is the query in image1,image2, in image,similar and in Google Landmarks' id,images.
    images = sorted(title for title, role in zip(titles, roles, strict=True) if role == "image")
    is_pair = re.fullmatch(r"(id,)?(.+) [1ax],\2 [2by]", ",".join(images))
    lists = "relevant" in roles or (images == ["id", "images"] and "label" not in roles)
    if images and (is_pair or lists) and not {"query", "text"} & {*roles}:
        recast("image", "query", images[-2] if is_pair or "relevant" not in roles else images[-1])
    if "query" not in roles and "label" in roles:
        recast("text", "note")
    for role in "query", "image":  # Beside `image`, `image_id` is only a note.
        if roles.count(role) > 1 or (role == "query" and "text" in roles):
            recast(role, "note", ".*id")
    if "query" in roles or "text" in roles:
        recast("image", "note", "id" if titles[0] == "id" else "")
        recast("relevant", "grade", ".*" if "image" in roles else "")  # As in query,image,relevant.
        recast("label", "grade", ".*" if "image" in roles else "label")
    return roles


def is_header(titles: list[str], names: Names, label_column: str | None, separator: str = ",") -> bool:
    """Whether a row holds titles. If it was cut at spaces or a colon, it may be prose, so all must be known."""
    if len(titles) < 2 or any(map(has_suffix, titles)):
        return False
    if any(map(names.exists, titles[:9])) and all(
        names.exists(t) or re.search("[0-9]", t) for t in titles[:9]
    ):
        return False  # Names such as img_1 and product_7 are made of the same words as titles.
    roles = roles_of([title if title.count(" ") < 4 else "" for title in titles], label_column)
    if "label" in roles and (label_column or "image" in roles or (len(roles) == 2 and separator != " ")):
        return True
    return all(roles) if separator in ": " else sum(map(bool, roles)) > 1


class Table:
    """Rows under a header: images with their labels, or queries with their answers."""

    def __init__(self, header: Row, rows: list[Row], names: Names, label_column: str | None = None) -> None:
        self._where, self._titles = header
        self._rows, self._names, self._chosen, self._columns = rows, names, label_column, []
        if label_column and _in_words(label_column) not in map(_in_words, self._titles):
            raise UsageError(f"{names.source} has no column {label_column!r}, only {', '.join(self._titles)}")
        for at, role in enumerate(roles_of(self._titles, label_column)):
            cells = [cells[at] if at < len(cells) else "" for _, cells in rows]
            if (not role or "set" in _in_words(self._titles[at]).split()) and _is_split(cells):
                role = "split"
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
                names.fault(where, "more cells than the header has; put the label in quotes")
            if NO_VALUE.fullmatch(cell):
                names.fault(where, f"{name!r} has no label; give it one, or leave the cell empty")
            if part == answers:
                gallery[names.rows([name], where)] = True
            is_query = part in ("", asks)
            found = names.query(name, where, anywhere=part == "query") if is_query else names.row(name)
            if found != -1 and tags[cell]:
                if (before := labels.get(found, tags[cell])) != tags[cell] and not plural:
                    names.fault(where, f"{name!r} is labelled both {before[0]!r} and {cell!r}; {_IF_SEVERAL}")
                labels[found] = list(dict.fromkeys(before + tags[cell]))
                queries += [found] * is_query
        names.check()
        return from_labels("labels", labels, dict.fromkeys(queries))._replace(gallery=gallery)

    def _image_and_label(self) -> tuple[Column, Column]:
        labels, images = self._with("label"), self._with("image") or self._with("")
        if not labels or not images:
            advice = (
                "is not understood; choose with --label, or title the columns path,label or query,relevant"
            )
            raise self._refused(self._columns[-1], advice)
        label, files = labels[0], [c for c in images + self._with("") if any(map(has_suffix, c.cells))]
        for other in labels[1:]:
            pairs = set(zip(other.cells, label.cells, strict=True))
            if not len(pairs) == len({*other.cells}) == len({*label.cells}):
                raise self._refused(other, f"may be the label, as may {label.title!r}; choose with --label")
        if marks := self._with("negative", "junk") + [c for c in images[1:] if c.title.lower() == "gallery"]:
            raise self._refused(marks[0], "marks rows; use a split column of query, gallery and train")
        if len(files) > 1 and _are_flags(label):
            raise self._refused(files[1], "names images too; for pairs, write query,image,grade")
        return [*(column for column in images if column in files), *images][0], label

    def _tags(self, column: Column) -> dict[str, list[str]]:
        """The labels in each distinct cell. Only a JSON list or a column with a plural title holds several."""
        plural, tags, spellings = _PLURAL.search(column.title), {}, dict[str, str]()
        for cell in (cells := dict.fromkeys(column.cells)):
            bare = cell.partition(" #")[0].strip()  # `cats # a note` is `cats`, if that is a label.
            text = _unbracketed(bare if bare in cells and not cell.startswith("#") else cell)
            pieces = re.split("[|;,\n]" if plural and "\0" not in text else "\0", text)
            written = [tag for piece in pieces if (tag := piece.strip(" '\""))]
            if len(written) > 2 and {*written} <= {"0", "1"}:
                raise self._refused(
                    column, "holds a 0 or 1 for each class; list each image's classes instead"
                )
            tags[cell] = [spellings.setdefault(" ".join(folded(tag).split()), tag) for tag in written]
        if all(len(its) < 2 for its in tags.values()) and (tag := _unsplit_tag(cells, bool(plural))):
            doubt = f"may hold tags such as {tag!r}; {_IF_SEVERAL} and put | between them"
            if not self._chosen:
                raise self._refused(column, f"{doubt}; otherwise give --label {column.title!r}")
            log.warning(f"each cell of {column.title!r} is read as one label, but {doubt}")
        return tags

    def _judged(self, protocol: str) -> list[Truth]:
        """Each row gives a query, its answers (relevant unless their grade is 0), and any negatives or junk."""
        names, (query, *twice) = self._names, self._with("text") + self._with("query")
        grades, marked = self._with("grade"), self._with("negative", "junk")
        answers = self._with("relevant", "image") + [column for column in self._with("") if not column.title]
        unknown = [column for column in self._with("") if column.title] + list(filter(_are_flags, marked))
        unknown += [c for c in answers + grades if not _ANSWERS_TITLE.fullmatch(_in_words(c.title))]
        marks_queries = _are_flags(query) and grades and self._columns[-1] is query  # As in path,label,query.
        if not answers or marks_queries:
            unknown.append(query)
        if wrong := twice + grades[1:] + unknown:
            raise self._refused(
                wrong[0], "is not understood; title it query, relevant, negative, junk, grade or note"
            )
        if re.search("topic|q.*id", query.title.lower()) and not names.folders.query_folders:
            self._check_topic_numbers(query, answers[0])

        def judgements(used: list[bool]) -> Iterator[Judgement]:
            for at, (where, cells) in compress(enumerate(self._rows), used):
                found = names.listed([*(column.cells[at] for column in answers), *cells[len(self._titles) :]])
                grade = self._grade(grades[0].cells[at], where) if grades else 1
                for name in query.cells[at].removesuffix("\0").split("\0"):
                    is_text = query.role == "text" and name
                    asked = Query(text=name) if is_text else Query(names.query(name, where))
                    yield Judgement(where, asked, found, grade)
                    for _, role, others in marked:
                        yield Judgement(where, asked, names.listed([others[at]]), JUNK * (role == "junk"))

        parts, gallery = self._parts("test"), np.ones(len(names.index) + 1, bool)  # With a place for row -1.
        used = [part in ("test", "query", "public", "private") for part in parts]
        subsets = [subset for subset in ("public", "private") if subset in parts]
        if subsets or not all(used):
            # Images that only training rows name take no part, and neither do Google Landmarks' queries.
            for column in self._with("query") + answers + marked:
                gallery[list(map(names.row, names.listed(column.cells)))] = False
            for column in self._with("query") * (not subsets) + answers + marked:
                gallery[list(map(names.row, names.listed(list(compress(column.cells, used)))))] = True
        rows_of = {"landmarks" if subsets else protocol: used}
        rows_of |= {f"landmarks-{name}": [part == name for part in parts] for name in subsets if subsets[1:]}
        truths = [from_judgements(name, judgements(rows), names) for name, rows in rows_of.items()]
        return [t._replace(gallery=gallery[:-1], headline="mAP@100" if subsets else "mAP") for t in truths]

    def _check_topic_numbers(self, topics: Column, images: Column) -> None:
        """Refuse topics such as 1, 2, 3, unless each is shown to be an image by answering one of its answers."""
        pairs = set(zip(topics.cells, images.cells, strict=True))
        unproven = {*topics.cells} - {topic for topic, image in pairs if (image, topic) in pairs}
        if unproven and all(re.fullmatch("[0-9]{1,15}", topic) for topic in topics.cells):
            numbers = sorted(set(map(int, topics.cells)))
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
                why = "is a second split" if number else f"holds {column.cells[parts.index('')]!r}"
                raise self._refused(
                    column, f"{why}; write query, gallery, test, val or train, or title it note"
                )
        return parts if {"test", "query"} & {*parts} else [part.replace("val", "test") for part in parts]

    def _grade(self, text: str, where: str) -> float:
        if text.lower() not in _FLAGS and not NUMBER.fullmatch(text):
            self._names.fault(where, f"{text!r} is not a grade; write 0 for not relevant, or 1 and up")
        return max(float(text), 0) if NUMBER.fullmatch(text) else _FLAGS.get(text.lower(), 0)

    def _with(self, *roles: str) -> list[Column]:
        return [column for column in self._columns if column.role in roles]

    def _refused(self, column: Column, why: str) -> CbirError:
        return CbirError(f"{self._names.source}, {self._where}: the column {column.title!r} {why}")


def _in_words(title: str) -> str:
    """`imageID_2` as `image id 2`."""
    return " ".join(re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+|\d+", title)).lower()


def _is_split(cells: list[str]) -> bool:
    """Whether a column has few values, of which some name a part of a data set."""
    values = {*map(str.lower, {*cells})}
    return len(values) < 8 and any(_SPLITS.get(v) in ("query", "gallery", "test", "train") for v in values)


def _unbracketed(cell: str) -> str:
    """A cell without the brackets of a Python list, tuple or set."""
    return cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "()", "{}") else cell


def _unsplit_tag(cells: Iterable[str], plural: bool) -> str | None:
    """A tag that different cells seem to share, although each was read as one label; or None."""
    texts = [_unbracketed(cell) for cell in cells if cell and "\0" not in cell]
    cut = [re.split(r"\s+" if plural else r"\s*[|;,]\s*", text) for text in texts]
    # Unlike the words of one label, a tag that follows another in one cell comes first in some other.
    tags = {pieces[0] for pieces in cut} & {tag for pieces in cut for tag in pieces[1:]}
    # Bars, semicolons and spaces between numbers are seldom part of a label.
    counts = Counter(tag for text in texts for tag in {*re.split(r"\s*[|;]\s*|(?<=\d) (?=\d)", text)})
    return min(tags | {tag for tag in counts if counts[tag] > 1}, default=None)


def _are_flags(column: Column) -> bool:
    return any(column.cells) and all(cell.lower() in _FLAGS for cell in column.cells)
