import numpy as np
import pytest
from PIL import Image

import cbir


def flag(width, height):
    stripes = np.array([(230, 20, 200), (20, 220, 40), (250, 240, 0)], np.uint8)
    return stripes[np.arange(width) * 3 // width][None].repeat(height, axis=0)


@pytest.mark.parametrize(
    ("left", "top", "width", "height"), [(40, 300, 90, 60), (600, 0, 200, 133), (400, 250, 30, 20)]
)
def test_the_box_is_found_at_any_scale(samples, left, top, width, height):
    scene = np.array(Image.open(samples / "100.jpg").resize((800, 600)))
    scene[500:530, 100:130] = flag(3, 1)[0, 0]  # One of the colours, by itself.
    scene[top : top + height, left : left + width] = flag(width, height)
    if width < 50:
        scene[500:530, 100:130] = 0
    found = cbir.locate(flag(120, 80), scene)
    assert (found.x, found.y) == pytest.approx((left + width / 2, top + height / 2), abs=8)
    assert (found.width, found.height) == pytest.approx((width, height), rel=0.3)
    assert found.score > 0.5
    row, column = np.unravel_index(found.heat.argmax(), found.heat.shape)
    assert (column * 800 / 256, row * 800 / 256) == pytest.approx((found.x, found.y), abs=20)


def test_a_transparent_surround_is_no_part_of_the_model():
    model = np.zeros((100, 100, 4), np.uint8)
    model[40:60, 40:60] = 200, 0, 0, 255
    scene = np.zeros((200, 200, 3), np.uint8)
    scene[:90, :90], scene[150:170, 150:170] = 255, (200, 0, 0)
    assert cbir.locate(model, scene)[:2] == pytest.approx((160, 160), abs=2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (60, 80)])
def test_an_absent_object_scores_0(shape):
    assert cbir.locate(flag(30, 20), np.zeros((*shape, 3), np.uint8)).score == 0
