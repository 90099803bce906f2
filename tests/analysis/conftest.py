import pytest
from toy_model import toy_index  # noqa: F401

import cbir


@pytest.fixture
def index(sample_index):
    with cbir.open_index(sample_index) as opened:
        yield opened
