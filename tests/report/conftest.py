import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from report_samples import COLORS, paint


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Work in a folder that holds red.png, green.png and blue.png."""
    monkeypatch.chdir(tmp_path)
    for name, color in COLORS.items():
        paint(f"{name}.png", color)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and find_spec("playwright")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the pages are tested with playwright and a chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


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
