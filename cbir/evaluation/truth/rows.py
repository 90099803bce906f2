"""From the rows of a table to cases. A column that could change the figures is either used or refused."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from cbir.evaluation.task import Image, Truth
from cbir.evaluation.truth.cases import JUNK, from_grades, from_labels
from cbir.evaluation.truth.columns import Layout, Unclear, in_words, role_of, roles_of
from cbir.evaluation.truth.names import END, Names, folded, has_suffix
from cbir.search.query import Query

log = logging.getLogger("cbir")

Row = tuple[str, list[str]]
"""Where in the file a row is, and its cells."""
NO_VALUE = re.compile(r"#N/A|#[A-Z/0]+[!?]|(?i:n/a|nan|null)")  # What spreadsheets and data frames write.
NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]+)?([eE][-+][0-9]{1,2})?")
FLAGS = dict.fromkeys(["1", "yes", "y", "true", "positive", "relevant", "same"], 1.0)
FLAGS |= dict.fromkeys(["0", "no", "n", "false", "negative", "irrelevant", "different"], 0.0)
SAMPLE = 1000
"""The rows that decide what a file or a column is."""
_PARTS = {"probe": "query", "testing": "test", "training": "train", "valid": "val", "validation": "val"}
_PARTS |= dict.fromkeys(["index", "database", "db", "reference"], "gallery")
_PARTS |= {part: part for part in [*_PARTS.values(), "public", "private", "ignored"]}
_MARKS_ROWS = (
    r"\b(query|gallery|train\w*|test|val|valid\w*|split|junk|ignored?|excluded?|distractors?|neg\w*)\b"
)


class Column(NamedTuple):
    title: str
    role: str
    cells: list[str]
    is_chosen: bool
    """The user named its role, or the table's form."""

    def holds_flags(self) -> bool:
        return any(self.cells) and all(cell.lower() in FLAGS for cell in self.cells if cell)

    def holds_grades(self) -> bool:
        return all(cell.lower() in FLAGS or NUMBER.fullmatch(cell) for cell in self.cells if cell)


class Table:
    """Rows under a header: relevance judgements if there is a column of queries, and otherwise images' labels."""

    def __init__(self, header: Row, rows: Sequence[Row], names: Names, layout: Layout) -> None:
        self._where, self._titles = header
        self._rows, self._names, self._layout, self._columns = rows, names, layout, []
        chosen = layout.chosen(self._titles, names.source)
        for at, role in enumerate(roles_of(self._titles, chosen, layout.form)):
            cells = [cells[at] if at < len(cells) else "" for _, cells in rows]
            values = set() if role else {_PARTS.get(cell.lower(), cell) for cell in cells}
            role = "split" if len(values) < 8 and values & {"query", "gallery", "test", "train"} else role
            if role != "note" and (role or any(cells)):
                self._columns.append(Column(self._titles[at], role, cells, at in chosen or bool(layout.form)))

    def read(self, protocol: str = "lists") -> list[Truth]:
        if self._with("query") or (self._with("text") and not self._with("label", "tags")):
            if self._layout.wants_labels:
                raise self._names.error(self._where, "this labels no image; give path,label rows")
            return self._judged(protocol)
        return [self._labelled()]

    def _labelled(self) -> Truth:
        """Images that share a label are relevant to each other. A split divides queries from gallery."""
        names, (image, label) = self._names, self._image_and_label()
        parts = self._parts("test" if "super_class_id" in self._titles else "")  # Stanford Online Products.
        asks, answers = ("query", "gallery") if {"query", "gallery"} & {*parts} else ("test", "test")
        if any(parts) and {*parts} & {"query", "gallery", "test"} != {asks, answers}:
            raise self._refused(self._with("split")[0], "needs either query and gallery rows, or test rows")
        are_numbers = self._layout.wants_numbers
        tags = _ratings(label) if are_numbers else self._tags(label)
        gallery, queries = np.full(len(names.collection), not any(parts)), []
        labels: dict[Image, list[str]] = {}
        for (where, cells), name, cell, part in zip(self._rows, image.cells, label.cells, parts, strict=True):
            if len(cells) > len(self._titles):
                raise names.error(where, "more cells than the header has; put the label in quotes")
            if NO_VALUE.fullmatch(cell) and not are_numbers:
                raise names.error(where, f"{name!r} has no label; give it one, or leave the cell empty")
            if "\n" in cell and any(map(has_suffix, re.split(r"[\s,;|]", cell))):
                raise names.error(where, "a quote is not closed")
            if part == answers:
                gallery[names.row(name, where)] = True
            is_query = part in ("", asks)
            found = names.query(name, where, anywhere=part == "query") if is_query else names.find(name)
            if found is not None and tags[cell] and are_numbers:
                labels.setdefault(found, []).extend(tags[cell])
            elif found is not None and tags[cell]:
                if (before := labels.get(found, tags[cell])) != tags[cell] and label.role != "tags":
                    advice = "for several, title the column labels"
                    raise names.error(where, f"{name!r} is already labelled {before[0]!r}; {advice}")
                labels[found] = list(dict.fromkeys(before + tags[cell]))
                queries += [found] * is_query
        return from_labels("labels", labels, dict.fromkeys(queries))._replace(gallery=gallery)

    def _image_and_label(self) -> tuple[Column, Column]:
        """The one column that names images; and the one that is titled as labels, or else the only other."""
        # Where only labels are wanted, a column of grades may hold them, as in `path,score`.
        untitled = self._with("", "grade") if self._layout.wants_labels else self._with("")
        labels = self._with("label", "tags") or untitled[-1:] * (len(self._columns) == 2)
        others = [column for column in self._columns if column not in labels and column.role != "split"]
        if not labels or not others:
            advice = "title the columns path,label or query,relevant, or choose the labels with --label"
            raise self._refused(self._columns[-1], f"is not understood; {advice}", "--truth-form")
        label, *rivals = labels
        for other in rivals:  # `class_id` beside `class_name` gives the same classes.
            pairs = set(zip(other.cells, label.cells, strict=True))
            if not len(pairs) == len({*other.cells}) == len({*label.cells}):
                raise self._refused(other, f"may be the label, as may {label.title!r}; choose with --label")
        may_be_grade = label.holds_flags() and not label.is_chosen
        named = [c for c in others if self._names_images(c, by_number=c.role == "image")]
        image = ([c for c in self._with("image") if c.is_chosen] or named or self._with("image") or others)[0]
        by_number = may_be_grade and all(map(str.isdigit, image.cells))  # As in 100,101,1.
        for other in (column for column in [*others, label] if column is not image):
            is_second = other in named or (
                not other.role and self._names_images(other, by_number=by_number and other is not label)
            )
            if (is_second and not image.is_chosen and self._found(other) != self._found(image)) or (
                may_be_grade and other.role == "text"
            ):
                advice = "may hold queries or answers; title it query, relevant or note"
                raise self._refused(other, advice, "--truth-form")
            marks_rows = other is not label and re.search(_MARKS_ROWS, in_words(other.title))
            if marks_rows and not self._layout.for_audit:
                raise self._refused(other, "marks rows; use a split column, or title it note")
        return image, label

    def _names_images(self, column: Column, *, by_number: bool) -> bool:
        cells = column.cells[:SAMPLE]
        return 2 * sum(self._names.exists(c) for c in cells if by_number or not c.isdigit()) > len(cells)

    def _found(self, column: Column) -> list[int | None]:
        return list(map(self._names.find, column.cells[:SAMPLE]))

    def _tags(self, column: Column) -> dict[str, list[str]]:
        """The labels in each distinct cell. A JSON list holds several, and so may a column of tags."""
        cells, tags, spellings = dict.fromkeys(column.cells), {}, dict[str, str]()
        is_cut = column.role == "tags" or (column.is_chosen and _shared_tags(cells, " *[|;] *"))
        for cell in cells:
            bare = cell.partition(" #")[0].strip()  # `cats # a note` is `cats`, if that is a label.
            # Drop the brackets of a list that Python has printed.
            text = re.sub(r"^[\[({](.*)[\])}]$", r"\1", bare if bare in cells else cell)
            pieces = re.split("[|;,\n]" if is_cut and END not in text else END, text)
            written = [tag for piece in pieces if (tag := piece.strip(" '\""))]
            if len(written) > 2 and {*written} <= {"0", "1"}:
                raise self._refused(column, "holds a 0 or 1 for each class; list each image's classes")
            tags[cell] = [
                spellings.setdefault(" ".join(folded(tag).rstrip(".").split()), tag) for tag in written
            ]
        one_each = all(len(its) < 2 and END not in cell for cell, its in tags.items())
        if one_each and (tag := _hidden_tag(spellings, spaces_part=column.role == "tags")):
            doubt = f"may hold tags such as {tag!r}; for several, title it labels and put | between them"
            if not column.is_chosen:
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
            lists = [(found, self._grade(grades[0], at) if grades else 1)]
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
        gallery = np.array([row not in left_out for row in range(len(names.collection))])
        truth = from_grades(protocol, judged, names.collection.shown_paths)._replace(gallery=gallery)
        if not subsets:
            return [truth]
        cases = {f"landmarks-{s}": [c for c in truth.cases if part_of[c.query] == s] for s in subsets}
        cases = {"landmarks": truth.cases} | (cases if len(cases) > 1 else {})
        return [truth._replace(protocol=name, cases=cases[name], headline="mAP@100") for name in cases]

    def _query_and_answers(self) -> tuple[Column, list[Column]]:
        """Beside queries every column must have a role, and one that should name images must not hold grades."""
        (query, *unclear), grades = self._with("text") + self._with("query"), self._with("grade")
        answers, marked = self._with("relevant", "image"), self._with("negative", "junk")
        unclear += grades[1:] + self._with("", "label", "tags")
        unclear += [column for column in marked if column.holds_flags()]
        for column in answers[1:]:  # `match 1,match 2` are one list.
            if (
                column.holds_grades()
                and len({re.sub("[0-9]", "", c.title) for c in (column, answers[0])}) > 1
            ):
                unclear += [column] * any(column.cells)
        if not answers or (grades and query is self._columns[-1] and query.holds_flags()):  # path,label,query
            unclear.append(query)
        elif role_of(query.title) == "image" and all(map(_is_grade, answers[0].cells, query.cells)):
            unclear.append(answers[0])  # In `image,ground_truth`, 0 and 1 may be labels.
        for column in unclear:
            if not (column.is_chosen and answers and column.role in ("relevant", "negative", "junk")):
                advice = "is not understood; title it relevant, negative, junk, grade or note"
                raise self._refused(column, advice, f"--truth-column {f'ROLE={column.title}'!r}")
        width = len(self._titles)  # A list may run on past its title, unless what follows looks like grades.
        extra = [(where, cells[0], cells[width]) for where, cells in self._rows if len(cells) > width]
        are_grades = len(extra) == len(self._rows) and all(_is_grade(cell, first) for _, first, cell in extra)
        if extra and (grades or marked or are_grades):
            raise self._names.error(extra[0][0], f"{extra[0][2]!r} is under no title; give its column one")
        if re.search("topic|q.*id", query.title.lower()) and all(map(NUMBER.fullmatch, query.cells)):
            self._check_topic_numbers(query.cells, answers[0].cells)
        return query, answers

    def _check_topic_numbers(self, topics: list[str], images: list[str]) -> None:
        """Refuse topics 1, 2, 3 as names of images, unless the judgements are mutual, as in `1 0 2 1` and `2 0 1 1`."""
        pairs = set(zip(topics, images, strict=True))
        unproven = {*topics} - {topic for topic, image in pairs if (image, topic) in pairs}
        if unproven and not self._names.folders.query_folders:
            numbers = sorted({int(float(topic)) for topic in {*topics}})
            doubt = f"{self._names.source}: topics {numbers[0]} to {numbers[-1]} may not be names of images"
            if numbers[-1] - numbers[0] < 1.5 * len(numbers):
                raise Unclear(f"{doubt}; write each query's file name", "their folder as --queries")
            log.warning(f"{doubt}, but are taken as such")

    def _parts(self, default: str) -> list[str]:
        """Each row's part of the split. Validation rows are the test set where there is no other."""
        if self._layout.for_audit:
            return [""] * len(self._rows)
        parts = [default] * len(self._rows)
        for number, column in enumerate(self._with("split")):
            parts = [_PARTS.get(folded(cell), "") for cell in column.cells]
            if number or "" in parts:
                at = 0 if number else parts.index("")
                why = "is a second split" if number else f"holds {column.cells[at]!r} on {self._rows[at][0]}"
                raise self._refused(column, f"{why}; write query, gallery, test or train, or title it note")
        return parts if {"test", "query"} & {*parts} else ["test" if p == "val" else p for p in parts]

    def _grade(self, column: Column, at: int) -> float:
        """The grade in a row. A fraction is accepted only if the user chose the column, or it is titled as grades.

        Otherwise it might be a model's similarity score, by which every negative would count as relevant.
        """
        text, is_plain = (
            column.cells[at],
            column.is_chosen or re.search("grade|relevance", column.title.lower()),
        )
        if text.lower() in FLAGS:
            return FLAGS[text.lower()]
        if NUMBER.fullmatch(text) and (is_plain or float(text).is_integer()):
            return max(float(text), 0)
        why = f"{text!r} is not a grade; write 0 for not relevant, or 1 and up"
        raise self._names.error(self._rows[at][0], why)

    def _with(self, *roles: str) -> list[Column]:
        return [column for column in self._columns if column.role in roles]

    def _refused(self, column: Column, why: str, option: str = "") -> Unclear:
        return Unclear(f"{self._names.source}, {self._where}: the column {column.title!r} {why}", option)


def _ratings(column: Column) -> dict[str, list[str]]:
    """The ratings in each distinct cell, as they are written. Only a JSON list holds several."""
    return {
        cell: [each for each in cell.split(END) if each and not NO_VALUE.fullmatch(each)]
        for cell in column.cells
    }


def _is_grade(cell: str, query: str) -> bool:
    """Whether a cell is a yes or a no, or is a number beside a query whose name has its extension."""
    return cell.lower() in FLAGS or (bool(NUMBER.fullmatch(cell)) and has_suffix(query))


def _hidden_tag(labels: Collection[str], *, spaces_part: bool) -> str | None:
    """A tag that some labels seem to share, although each was read as one; or None."""
    # Bars, semicolons and spaces between numbers are seldom part of a label, so any piece that recurs counts.
    counts = Counter(tag for label in labels for tag in {*re.split(r" *[|;] *|(?<=\d) (?=\d)", label)})
    tags = {tag for tag in counts if counts[tag] > 1} | _shared_tags(labels, "'?, *'?")
    spaced, words = _shared_tags(labels, "[ /]"), {*re.split("[ /]", " ".join(labels))}
    return min(tags | spaced if spaces_part or 2 * len(spaced) > len(words) else tags, default=None)


def _shared_tags(cells: Collection[str], marks: str) -> set[str]:
    """The pieces that follow another in one cell and come first in some other, as the words of a label seldom do."""
    cuts = [re.split(marks, cell) for cell in cells]
    return {cut[0] for cut in cuts} & {piece for cut in cuts for piece in cut[1:]}
