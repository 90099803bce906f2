"""Following an object through drawn sequences."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from skimage import data

import cbir
from cbir.cli import locate
from cbir.search.tracking import Window, mean_shift

STRIPES = np.array([(230, 20, 200), (20, 220, 40), (20, 40, 250)], np.uint8)
GROUND = np.asarray(Image.fromarray(data.coffee()).resize((512, 384)))


def flag(width, height, colors=STRIPES):
    return colors[np.arange(width) * len(colors) // width][None].repeat(height, axis=0)


def frame(*objects, colors=STRIPES):
    """A photo with a flag at each centre x, y and width."""
    image = Image.fromarray(GROUND)
    for x, y, width in objects:
        image.paste(Image.fromarray(flag(width, width * 2 // 3, colors)), (x - width // 2, y - width // 3))
    return np.asarray(image)


def centres(locations):
    return np.array([each[:2] for each in locations])


def test_one_step_goes_to_the_weighted_centroid():
    colors = np.zeros((40, 40), int)
    colors[18:22, 22:26] = 1
    assert mean_shift(colors, np.array([0, 1.0]), Window(20, 19, 12, 12)) == pytest.approx((24, 20, 12, 12))
    assert mean_shift(colors, np.array([0, 1.0]), Window(5, 5, 6, 6)) == (5, 5, 6, 6)


@pytest.mark.parametrize("colors", [STRIPES, STRIPES[:1]])
def test_it_stays_on_its_object_when_a_larger_twin_appears(colors):
    path = [(60 + 18 * step, int(110 + 40 * np.sin(step / 3))) for step in range(20)]
    frames = [frame((*at, 48), *[(256, 310, 90)] * (step > 1), colors=colors) for step, at in enumerate(path)]
    model = flag(60, 40, colors)
    np.testing.assert_allclose(centres(cbir.track(model, frames)), path, atol=4)
    assert cbir.locate(model, frames[-1])[:2] == pytest.approx((256, 310), abs=4)


@pytest.mark.parametrize("colors", [STRIPES, STRIPES[:1]])
def test_the_box_grows_and_shrinks_with_the_object(colors):
    widths = [int(40 * 1.07 ** min(step, 30 - step)) for step in range(31)]
    frames = (frame((150 + 6 * step, 200, width), colors=colors) for step, width in enumerate(widths))
    found = [each.width for each in cbir.track(flag(60, 40, colors), frames)]
    np.testing.assert_allclose(found, widths, rtol=0.1, atol=4)


def test_it_is_found_again_after_a_jump_and_after_an_absence():
    places = [None, (100, 100), (110, 100), (400, 300), None, None, (60, 280), (70, 270)]
    found = list(cbir.track(flag(60, 40), [frame((*at, 48)) if at else GROUND for at in places]))
    for at, location in zip(places, found, strict=True):
        assert location[:2] == pytest.approx(at, abs=4) if at else location.score < 0.05
        assert location.score > 0.6 or not at


def test_frames_may_change_size_and_the_object_may_leave_by_an_edge():
    frames = [frame((x, 200, 48)) for x in range(470, 560, 15)]
    frames += [frame((100, 100, 48))[:200], np.zeros((1, 1, 3), np.uint8), np.zeros((1, 1, 3), np.uint8)]
    found = list(cbir.track(flag(60, 40), frames))
    assert all(0 <= each.left < each.left + each.width <= 512 for each in found)
    assert found[-3][:2] == pytest.approx((100, 100), abs=4)


def test_the_first_frame_is_searched_as_by_locate():
    scene = frame((301, 77, 55))
    assert next(cbir.track(flag(60, 40), [scene]))[:7] == cbir.locate(flag(60, 40), scene)[:7]


def test_one_path_is_not_a_sequence():
    with pytest.raises(cbir.UsageError, match="sequence of frames"):
        list(cbir.track(flag(60, 40), "scene.jpg"))


def test_the_command_names_each_frame(tmp_path):
    paths = [str(tmp_path / name) for name in ("model.png", "b.jpg", "a.jpg")]
    for path, pixels in zip(paths, [flag(60, 40), frame((100, 90, 60)), frame((120, 95, 60))], strict=True):
        Image.fromarray(pixels).save(path)
    printed = CliRunner().invoke(locate.command, [*paths, "-f", "jsonl"]).output
    found = [json.loads(line) for line in printed.splitlines()]
    assert [each["path"] for each in found] == paths[1:]
    assert [each["x"] for each in found] == pytest.approx([100, 120], abs=4)
