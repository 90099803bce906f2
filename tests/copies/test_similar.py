"""`duplicates --similar` and `--bursts`."""

import os
import shutil
from itertools import combinations

import cv2
import numpy as np
import pytest
from copy_kit import CAMERA, groups, indexed, save, scaled, scene
from photo_kit import scratch  # noqa: F401
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

import cbir
from cbir.copies import similar
from cbir.copies.bursts import sharpness
from cbir.images.frames import read_frames
from cbir.keypoints import verification


def stamped(image, box, fill):
    ImageDraw.Draw(image := image.copy()).ellipse(box, fill)
    return image


def test_edits_appear_only_as_similar():
    original = Image.open(save("original.jpg", scene(), CAMERA)).convert("RGB")
    edits = {
        "turned.jpg": original.rotate(90, expand=True),
        "mirrored.jpg": ImageOps.mirror(original),
        "bordered.jpg": ImageOps.expand(original, 20, "white"),
        "framed.jpg": ImageOps.expand(ImageOps.expand(original, 16, "white"), 5, "black"),
        "captioned.jpg": stamped(
            ImageOps.expand(original, (0, 40, 0, 0), "white"), (20, 15, 90, 22), "black"
        ),
        "cropped.jpg": original.crop((12, 4, original.width - 8, original.height - 10)),
        "relit.jpg": ImageEnhance.Brightness(original).enhance(1.2),
        "grey.jpg": original.convert("L"),
        "stamped.jpg": stamped(original, (10, 10, 40, 30), "white"),
    }
    for name, image in edits.items():
        save(name, image)
    shutil.copy("relit.jpg", "relit copy.jpg")
    for number in 200, 300, 101:
        save(f"other{number}.jpg", scene(number))
    assert groups() == [["relit.jpg", "relit copy.jpg"]]
    (group,) = indexed().duplicates(similar=True)
    statuses = {copy.path: copy.status for copy in group.copies}
    assert statuses == {"original.jpg": "keep", "relit copy.jpg": "spare"} | dict.fromkeys(edits, "similar")
    assert [copy.keeper for copy in group.copies if copy.keeper] == ["relit.jpg"]
    assert [group.spare for group in indexed().duplicates(threshold=0.5) if group.spare] == [
        ["relit copy.jpg"]
    ]


def flower(seed):
    """A yellow blob with a texture of its own, in the middle of a green one."""
    texture = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 130, (120, 180)), (0, 0), 2)
    y, x = np.ogrid[-60:60, -90:90]
    colors = np.where((np.hypot(x, y) < 40 + texture / 2)[..., None], (220, 190, 40), (40, 90, 40))
    return Image.fromarray((colors + texture[..., None]).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    "frame",
    [
        lambda image: image,
        lambda image: ImageOps.expand(image, 20, "white"),
        lambda image: ImageOps.pad(image, (270, 480)),
    ],
    ids=["one subject", "border", "letterbox"],
)
def test_a_shared_subject_or_border_is_no_likeness(frame):
    for number in range(12):
        save(f"flower{number}.jpg", frame(flower(number)))
    for number in range(100, 1000, 100):
        save(f"photo{number}.jpg", frame(scene(number).resize((180, 120))))
    save("mirrored.jpg", ImageOps.mirror(Image.open("flower0.jpg")))
    assert [sorted(paths) for paths in groups(similar=True)] == [["flower0.jpg", "mirrored.jpg"]]


def pan(step):
    """A view that moves by a twentieth of its width with each step."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 300, (120, 480)), (0, 0), 2.5)
    return Image.fromarray(noise[:, 8 * step : 160 + 8 * step].clip(0, 255).astype(np.uint8))


def test_groups_do_not_grow_by_chains():
    for step in range(30):
        save(f"{step}.jpg", pan(step))
    found = [[int(path[:-4]) for path in paths] for paths in groups(similar=True)]
    assert sum(map(len, found)) > 20
    assert all(abs(one - other) < 10 for steps in found for one, other in combinations(steps, 2))


def test_a_crop_is_similar_where_keypoints_are_stored():
    save("original.jpg", scaled(scene(), 2))
    save("crop.jpg", scaled(scene(), 2).crop((120, 70, 330, 230)))
    save("other.jpg", scene(500))
    assert groups(similar=True) == []
    cbir.build_index(".", "cbir.h5", "keypoints", jobs=1)
    (group,) = cbir.open_index("cbir.h5").duplicates(similar=True)
    assert (group.paths, group.spare) == (["original.jpg", "crop.jpg"], [])


def test_frames_of_one_scene_take_a_few_checks_each(monkeypatch):
    for number in range(30):
        save(f"{number}.jpg", scaled(scene(), 2).crop((number, number % 5, 300 + number, 220 + number % 5)))
    cbir.build_index(".", "cbir.h5", ["blend", "keypoints"], jobs=1)
    calls, shared_area = [], verification.shared_area
    monkeypatch.setattr(verification, "shared_area", lambda *given: calls.append(1) or shared_area(*given))
    monkeypatch.setattr(similar, "likeness", lambda *_: 0)  # Keypoints alone must find them.
    (group,) = cbir.open_index("cbir.h5").duplicates(similar=True)
    assert len(group.paths) == 30
    assert 29 <= len(calls) < 6 * 30


def shaken(image, length=5):
    return Image.fromarray(cv2.blur(np.asarray(image), (length, 1)))


def grainy(image):
    noise = np.random.default_rng(0).normal(0, 6, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("number", [100, 300, 500, 600])
def test_neither_noise_nor_exposure_passes_for_sharpness(number):
    sharp = sharpness(save("sharp.png", ImageEnhance.Brightness(scene(number)).enhance(0.6)).encode())
    for blurred in grainy(shaken(scene(number))), grainy(scene(number).filter(ImageFilter.GaussianBlur(1))):
        assert sharpness(save("blurred.png", blurred).encode()) < sharp


def shoot(name, image, second, **tags):
    return save(name, image, CAMERA | {"DateTimeOriginal": f"2020:01:02 03:04:{second:02}"} | tags)


def view(shift):
    return scene().crop((shift, 0, 170 + shift, 120))


def test_a_burst_is_one_scene_from_one_camera_at_one_moment():
    shoot("shaken.jpg", grainy(shaken(view(0))), 1)
    shoot("sharp.jpg", view(2), 2)
    shoot("soft.jpg", view(4).filter(ImageFilter.GaussianBlur(0.6)), 4)
    shoot("later.jpg", view(6), 30)
    shoot("another camera.jpg", view(7), 2, Model="Two")
    shoot("another scene.jpg", scene(500).resize((170, 120)), 3)
    save("no time.jpg", view(8))
    (burst,) = indexed().duplicates(bursts=True)
    assert (burst.paths, burst.spare) == (["sharp.jpg", "soft.jpg", "shaken.jpg"], [])
    # The grain makes the shaken frame the largest file.
    assert groups(similar=True)[0][0] == "sharp.jpg"


def test_a_photo_and_its_copies_are_no_burst():
    original = Image.open(shoot("original.jpg", view(0), 1))
    shoot("small.jpg", scaled(original, 0.5), 1)
    save("rough.jpg", original, CAMERA | {"DateTimeOriginal": "2020:01:02 03:04:01"}, quality=60)
    assert indexed().duplicates(bursts=True) == []
    shoot("next.jpg", view(2), 1)
    assert [sorted(burst.paths) for burst in indexed().duplicates(bursts=True)] == [
        ["next.jpg", "original.jpg"]
    ]


def test_a_slow_pan_is_not_one_burst():
    for step in range(30):
        shoot(f"{step}.jpg", pan(step), step + 1)
    found = [[int(path[:-4]) for path in burst.paths] for burst in indexed().duplicates(bursts=True)]
    assert sum(map(len, found)) > 20
    assert all(max(steps) - min(steps) < 10 for steps in found)


@pytest.mark.parametrize("options", [{"similar": True}, {"threshold": 0.2}, {"bursts": True}])
def test_a_damaged_picture_never_comes_first(options):
    shoot("sharp.jpg", view(0), 1)
    shoot("soft.jpg", view(2).filter(ImageFilter.GaussianBlur(0.6)), 2)
    assert indexed().duplicates(**options)[0].paths == ["sharp.jpg", "soft.jpg"]
    os.truncate("sharp.jpg", os.path.getsize("sharp.jpg") - 60)
    assert indexed().duplicates(**options)[0].paths == ["soft.jpg", "sharp.jpg"]


def test_a_damaged_picture_follows_a_copy_that_only_the_pixels_tie_to_it(monkeypatch):
    save("small.png", scaled(Image.open(save("large.jpg", scene())), 0.5))
    monkeypatch.setattr(similar, "LEAST_LIKENESS", 2)
    assert indexed().duplicates(similar=True)[0].paths == ["large.jpg", "small.png"]
    os.truncate("large.jpg", os.path.getsize("large.jpg") - 60)
    save("small.png", scaled(next(read_frames("large.jpg", 0)), 0.5))
    assert indexed().duplicates(similar=True)[0].paths == ["small.png", "large.jpg"]


def test_bursts_need_no_metadata_in_the_index():
    shoot("a.jpg", view(0), 1), shoot("b.jpg", view(2), 2), shoot("later.jpg", view(4), 30)
    cbir.build_index(".", "cbir.h5", jobs=1, metadata=False)
    (burst,) = cbir.open_index("cbir.h5").duplicates(bursts=True)
    assert sorted(burst.paths) == ["a.jpg", "b.jpg"]
