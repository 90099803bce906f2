import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest

import cbir
from cbir import plugins

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True, scope="module")
def own_plugin_files():
    """A server runs every plug-in file that its process has loaded, so those of other tests must be forgotten."""
    with patch.dict(plugins._files):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which live beside the checkout and are not part of it."""
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not beside this checkout, in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def samples():
    """The folder of the sample set's pictures."""
    return Path(__file__).parents[1] / "sample_db" / "images"


@pytest.fixture(scope="session")
def sample_index(samples, tmp_path_factory):
    """The path of an index of the sample set, which no test may change."""
    index = tmp_path_factory.mktemp("samples") / "samples.h5"
    cbir.build_index(
        samples, index, ["hsv166", "blend", "layout", "lch", "iccv", "ccv", "wavelet", "spread", "lbp"]
    )
    return index


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and find_spec("playwright")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the pages are tested with playwright and a chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
