from pathlib import Path

import pytest
from report_samples import COLORS, paint


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Work in a folder that holds red.png, green.png and blue.png."""
    monkeypatch.chdir(tmp_path)
    for name, color in COLORS.items():
        paint(f"{name}.png", color)


@pytest.fixture
def visit(browser):
    """Open a page, and afterwards hold it to having raised no error and asked for nothing but files."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(10_000)
    page = context.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def go(file="page.html"):
        page.goto(Path(file).absolute().as_uri())
        return page

    yield go
    context.close()
    assert faults == []
