from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which live beside the checkout and are not part of it."""
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not beside this checkout, in ../shared/data")
    return SHARED
