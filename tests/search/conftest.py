import pytest

import cbir


@pytest.fixture
def index(sample_index):
    with cbir.open_index(sample_index) as opened:
        yield opened
