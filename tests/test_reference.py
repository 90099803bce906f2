"""docs/methods.md is what the code and the measured figures give."""

import re

from benchmarks import reference
from cbir.descriptors import FAMILIES, GROUPS


def test_the_page_is_up_to_date():
    written = reference.PAGE.read_text(encoding="utf-8")
    assert written == reference.page(reference.read_figures()), "run: python -m benchmarks.reference"


def test_every_descriptor_has_been_measured():
    measured = {name for name, figures in reference.read_figures().items() if all(figures.values())}
    built_in = {name for name, family in FAMILIES.items() if family.built_in}
    assert measured == built_in, "run: python -m benchmarks.reference --times --scores NAME"


def test_a_new_figure_changes_only_its_row():
    figures = reference.read_figures()
    before = reference.page(figures).splitlines()
    figures["lbp"]["mAP"] = "0.999"
    (changed,) = set(reference.page(figures).splitlines()) - set(before)
    assert changed.startswith("|[`lbp`](../cbir/descriptors/lbp.py)|") and "|0.999|" in changed


def test_the_guide_quotes_the_measured_scores():
    guide, figures = (
        reference.PAGE.with_name("classic.md").read_text(encoding="utf-8"),
        reference.read_figures(),
    )
    rows = re.findall(r"^\|`([\w-]+)`\|([\d.]+)\|[\d.]*\|([\d.]+)\|([\d.]+)\|$", guide, re.MULTILINE)
    assert {name for name, *_ in rows} == set(GROUPS["classic"])
    assert rows == [(name, *(figures[name][score] for score in reference.SCORES)) for name, *_ in rows]
