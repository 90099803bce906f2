"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_page_of_commands_is_current():
    page = runpy.run_path(str(TOP / "docs" / "commands.py"))["page"]()
    assert page == (TOP / "docs" / "commands.md").read_text(), "run: python docs/commands.py"


def test_the_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(TOP / "sample_db", "sample_db")
    exec(re.search(r"```python\n(.*?)```", (TOP / "docs" / "python.md").read_text(), re.DOTALL)[1], {})
    hit, mean_average_precision = capsys.readouterr().out.splitlines()
    assert hit.startswith("sample_db/images/10")
    assert float(mean_average_precision) > 0.8
