"""Tables whose header says what each column is."""

import re

from cbir.errors import CbirError
from cbir.evaluation.truth.cases import Judgement, Truth, from_judgements, from_labels
from cbir.evaluation.truth.names import Names, has_suffix
from cbir.evaluation.truth.rows import Row, listed

# A title has the first role that one of its words has.
_ROLES = {
    "": "not non negative negatives count number n num size",
    "label": "label labels class classes category group cluster tag",
    "grade": "grade relevance score judgement judgment",
    "relevant": "relevant rel match matches positive positives similar expected doc docid docno corpus",
    "query": "query queries qid topic",
    "image": "path paths file files filename filenames filepath image images img name photo picture id",
}
_FLAGS = {"1": 1, "0": 0, "yes": 1, "no": 0, "y": 1, "n": 0, "true": 1, "false": 0}
_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]+)?([eE][-+][0-9]{1,2})?")


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def read_grade(text: str, where: str, names: Names) -> float:
    if is_number(text):
        return float(text)
    if text.lower() not in _FLAGS:
        names.fault(where, f"{text!r} is not a grade; write 0 for not relevant, and 1 or more for relevant")
    return _FLAGS.get(text.lower(), 0)


def is_header(titles: list[str], *, prose: bool) -> bool:
    """With `prose`, the cells may be the words of a sentence, so every one of them must be a known title."""
    roles = list(map(_role, titles))
    if prose and not all(roles):
        return False
    if "query" in roles:
        return "relevant" in roles or "image" in roles
    return "label" in roles and ("image" in roles or len(roles) == 2)


def from_columns(header: Row, rows: list[Row], names: Names) -> Truth:
    """Ground truth from the rows under a header that `is_header` accepts."""
    roles = list(map(_role, header.cells))
    values = [{row.cell(column) for row in rows} - {""} for column in range(len(roles))]

    def likeliest(columns: list[int]) -> int:
        """Of `id` and `path`, the one that holds images. A running number may name one by chance."""
        return max(
            columns,
            key=lambda at: (
                any(map(has_suffix, values[at])),
                sum(map(names.exists, values[at])),
                header.cells[at].lower() not in ("", "id"),
            ),
        )

    if "query" in roles:
        query = likeliest([at for at, role in enumerate(roles) if role == "query"])
        return _from_queries(header, rows, query, values, names)
    label, *others = (at for at, role in enumerate(roles) if role == "label")
    for other in others:
        if (
            not len({(row.cell(label), row.cell(other)) for row in rows})
            == len(values[label])
            == len(values[other])
        ):
            raise _unclear(
                header, other, f"may be the label, and so may {header.cells[label]!r}; keep one", names
            )
    if wide := next((row for row in rows if len(row.cells) > len(roles)), None):
        raise CbirError(
            f"{names.source}, {wide.where}: more cells than the header has; put the label in quotes"
        )
    image = likeliest([at for at, role in enumerate(roles) if role != "label"] or [label])
    return from_labels([(row.where, row.cell(image), row.cell(label)) for row in rows], names)


def _from_queries(header: Row, rows: list[Row], query: int, values: list[set[str]], names: Names) -> Truth:
    """A query with its relevant images, which may run on past the header, or with one image and its grade."""
    roles = {at: _role(title) for at, title in enumerate(header.cells) if at != query and values[at]}
    numeric = {at for at in roles if all(is_number(cell) or cell.lower() in _FLAGS for cell in values[at])}
    images = [
        at
        for at, role in roles.items()
        if role in ("relevant", "image") or (at > query and not header.cells[at])
    ]
    images = [at for at in images if at > query or roles[at] == "relevant" or at not in numeric]
    grades = [at for at, title in enumerate(header.cells) if _role(title) == "grade"]
    grades += [at for at in numeric if roles[at] == "label"]
    if len(images) == 2 and images[1] in numeric:
        first, last = (re.sub(r"[\W\d_]|s$", "", header.cells[at].lower()) for at in images)
        if last and last != first:  # As in `query,image,relevant`, and not `query,match 1,match 2`.
            grades.append(images.pop())
    for at in sorted(roles.keys() - {*images, *grades[:1]}):
        flags = {cell.lower() for cell in values[at]} <= _FLAGS.keys()
        holds_images = at not in numeric and any(map(names.exists, listed(list(values[at]), names)))
        if at in grades or (at > query and flags) or (holds_images and roles[at] != "query"):
            raise _unclear(header, at, "is not understood; call it relevant or grade, or remove it", names)

    def judgement(row: Row) -> Judgement:
        cells = [*map(row.cell, images), *row.cells[len(header.cells) :]]
        grade = read_grade(row.cell(grades[0]), row.where, names) if grades else 1
        return Judgement(row.where, row.cell(query), listed([cell for cell in cells if cell], names), grade)

    return from_judgements("lists", map(judgement, rows), names)


def _role(title: str) -> str:
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", title)}
    roles = (role for role, known in _ROLES.items() if len(words) <= 4 and words.intersection(known.split()))
    return next(roles, "")


def _unclear(header: Row, column: int, why: str, names: Names) -> CbirError:
    return CbirError(f"{names.source}, {header.where}: the column {header.cells[column]!r} {why}")
