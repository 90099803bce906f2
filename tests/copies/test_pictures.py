"""Which pictures are copies, and which of two copies is kept."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from copy_kit import CAMERA, checks, groups, indexed, invoice, save, scaled, scene  # noqa: F401
from photo_kit import scratch  # noqa: F401
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from cbir.copies.candidates import Shortlist
from cbir.copies.sameness import Relation, compare


@pytest.mark.parametrize(
    "picture", [scene(100), scene(500), invoice(1833)], ids=["photo", "other photo", "page"]
)
def test_resized_recompressed_and_converted_copies_are_spare(picture):
    original = Image.open(save("z-original.jpg", picture))
    copies = [
        save("poor.jpg", original, quality=50),
        save("resaved.jpg", original, quality=98),
        save("again.jpg", original),
        save("converted.png", original),
        save("small.webp", scaled(original, 0.5), quality=70),
        save("small.jpg", scaled(original, 0.6), quality=60),
        save("small.png", scaled(original, 0.4, Image.Resampling.BILINEAR)),
        shutil.copy("z-original.jpg", "z-original (1).jpg"),
    ]
    ((keeper, *spare),) = groups()
    assert (keeper, sorted(spare)) == ("z-original.jpg", sorted(copies))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_original_beats_its_upright_export(orientation):
    original = save("original.jpg", scene(), {"Orientation": orientation}, quality=85)
    save("export.jpg", ImageOps.exif_transpose(Image.open(original)), quality=97)
    assert groups() == [["original.jpg", "export.jpg"]]


def marked(image, box, fill):
    image = image.copy()
    ImageDraw.Draw(image, "RGBA").ellipse(box, fill)
    return image


def noisy(image, seed, sigma=3):
    pixels = np.asarray(image) + np.random.default_rng(seed).normal(0, sigma, (image.height, image.width, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def dark(image):
    return ImageEnhance.Brightness(image).enhance(0.05)


DIFFERENT = {
    "digit": (invoice(1833), invoice(1853)),
    "comma": (invoice("18.330"), invoice("18,330")),
    "ink": (invoice(1833, "#c00"), invoice(1833, "#070")),
    "faint stamp": (invoice(1), marked(invoice(1), (60, 340, 200, 420), (0, 0, 0, 10))),
    "spot": (scene(), marked(scene(), (60, 40, 68, 48), "red")),
    "dark": (dark(scene()), dark(marked(scene(), (60, 40, 90, 70), "white"))),
    "exposure": (scene(), ImageEnhance.Brightness(scene()).enhance(1.04)),
    "saturation": (scene(), ImageEnhance.Color(scene()).enhance(1.25)),
    "tint": (scene(), scene().convert("RGB", (1.03, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0.97, 0))),
    "lamp": tuple(
        marked(Image.new("RGB", (300, 200), "#222"), (40, 40, 56, 56), hue) for hue in ("#e05050", "#c07000")
    ),
    "grey": (scene(), scene().convert("L")),
    "shifted": (scene().crop((0, 0, 180, 120)), scene().crop((1, 0, 181, 120))),
    "flat": (Image.new("RGB", (90, 60), "#808080"), Image.new("RGB", (90, 60), "#848080")),
    "noise": tuple(noisy(Image.new("RGB", (200, 140), "#111"), seed) for seed in (1, 2)),
}


@pytest.mark.parametrize("kind", DIFFERENT)
def test_pictures_that_differ_a_little_are_not_spare(kind):
    """However each was saved, a file is spare only beside a file of its own picture."""
    for number, picture in enumerate(DIFFERENT[kind]):
        for name, scale, quality in ("a.png", 1, 0), ("b.jpg", 1, 85), ("c.webp", 1, 80), ("d.jpg", 0.7, 75):
            if number == ("abcd".index(name[0]) % 2):
                save(f"{number}-{name}", scaled(picture, scale), quality=quality)
    assert all(len({path[0] for path in paths}) == 1 for paths in groups())
    for number, picture in enumerate(DIFFERENT[kind]):
        save(f"alike/{number}.jpg", picture, quality=80)
    Path("cbir.h5").unlink()
    save("alike/control.png", "alike/0.jpg")
    assert [sorted(paths) for paths in groups("alike")] == [["alike/0.jpg", "alike/control.png"]]


def small_print(total, size):
    page = Image.new("RGB", (640, 480), "white")
    draw = ImageDraw.Draw(page)
    for line in range(12):
        words = f"{line * 37} boxes of item {line**3}, as agreed in our letter of May, and sent by rail"
        draw.text((20, 20 + 30 * line), words, "#111", font_size=size)
    draw.text((300, 420), f"Total {total}", "#111", font_size=size)
    return page


@pytest.mark.parametrize("name", ["small.jpg", "small.webp", "small.png"])
@pytest.mark.parametrize("totals", [("1650", "1850"), ("12.50", "12,50")])
def test_small_print_counts_in_a_reduced_copy(name, totals):
    save("page.png", small_print(totals[0], 20))
    for folder, total in zip(("same", "other"), totals, strict=True):
        save(f"{folder}/{name}", scaled(small_print(total, 20), 0.4), quality=60)
    assert groups() == [["page.png", f"same/{name}"]]


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_a_rough_copy_is_judged_on_its_own_jpeg_grid(orientation):
    page = small_print("1650", 14).crop((0, 0, 635, 475))
    save(
        "page.png", ImageOps.exif_transpose(Image.open(save("page.png", page, {"Orientation": orientation})))
    )
    save("same.jpg", scaled(page, 0.6), {"Orientation": orientation}, quality=50)
    other = small_print("1850", 14).crop((0, 0, 635, 475))
    save("other.jpg", scaled(other, 0.6), {"Orientation": orientation}, quality=50)
    assert groups() == [["page.png", "same.jpg"]]


def test_a_reduced_picture_is_not_spare_beside_one_with_a_blurred_part():
    sharp, box = scaled(scene(300), 2), (120, 80, 260, 180)
    (blurred := sharp.copy()).paste(sharp.filter(ImageFilter.GaussianBlur(1.5)).crop(box), box)
    save("blurred.jpg", blurred)
    save("sharp.jpg", scaled(sharp, 0.6), quality=80)
    save("control.jpg", scaled(blurred, 0.6), quality=80)
    assert groups() == [["blurred.jpg", "control.jpg"]]


def test_sharpening_and_a_burst_s_noise_make_no_copy():
    save("original.jpg", noisy(scene(), 1, 2))
    save("next.jpg", noisy(scene(), 2, 2))
    save("sharpened.jpg", Image.open("original.jpg").filter(ImageFilter.UnsharpMask(1, 80, 0)), quality=97)
    save("control.jpg", "original.jpg", quality=60)
    assert groups() == [["original.jpg", "control.jpg"]]


def test_lossless_pictures_of_one_size_must_be_equal():
    for name, level in ("a.png", 1), ("b.bmp", 1), ("c.png", 2):
        save(name, marked(Image.new("RGB", (80, 60)), (10, 10, 14, 14), (level,) * 3))
    assert groups() == [["a.png", "b.bmp"]]


def test_transparency_counts():
    for name, color, corners in ("a", "white", 3), ("b", "white", 4), ("c", "black", 3), ("d", "black", 4):
        logo = Image.new("RGBA", (200, 200), (255, 255, 255, 0))
        ImageDraw.Draw(logo).regular_polygon((100, 100, 80), corners, fill=color)
        save(f"{name}.png", logo)
    save("flattened.png", Image.alpha_composite(Image.new("RGBA", logo.size, "white"), logo).convert("RGB"))
    save("small.png", scaled(logo, 0.5))
    assert groups() == [["d.png", "small.png"]]


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_every_frame_and_page_counts(suffix):
    cover, page, other = (
        scene(number).resize((96, 64)).quantize(32).convert("RGB") for number in (100, 200, 300)
    )
    options = {"save_all": True, "duration": 100, "lossless": True}
    options = {"save_all": True} if suffix == "tif" else options
    cover.save(f"a.{suffix}", append_images=[page], **options)
    cover.save(f"b.{suffix}", append_images=[other], **options)
    cover.save(f"c.{suffix}", append_images=[page, other], **options)
    Path(f"a2.{suffix}").write_bytes(Path(f"a.{suffix}").read_bytes() + bytes(2))
    if suffix != "tif":
        cover.save(f"slow.{suffix}", append_images=[page], **options | {"duration": 300})
    save("cover.png", cover)
    assert groups() == [[f"a.{suffix}", f"a2.{suffix}"]]


def test_more_than_eight_bits_are_never_lost():
    depths = np.asarray(scene().convert("L"), np.uint16) * 257
    save("a.png", Image.fromarray(depths))
    save("b.png", Image.fromarray(depths ^ 1))
    shutil.copy("a.png", "a2.png")
    assert groups() == [["a.png", "a2.png"]]


def test_many_look_alikes_take_few_checks(checks):  # noqa: F811
    page = scaled(invoice(""), 0.5)
    for number in range(80):
        ImageDraw.Draw(numbered := page.copy()).text((230, 190), f"{number:04}", "black", font_size=16)
        save(f"pages/{number}.png", numbered)
        save(f"frames/{number}.jpg", Image.new("RGB", (64, 48)), dpi=(72 + number,) * 2)
    save("pages/copy.jpg", "pages/57.png", quality=70)
    frames, pages = groups()
    assert (len(frames), pages) == (80, ["pages/57.png", "pages/copy.jpg"])
    assert len(checks) < 160


def test_tiny_and_thin_pictures():
    for number, size in enumerate([(1, 1), (2, 3), (7, 5), (13, 17), (400, 1), (2, 300)]):
        picture = scene(100 * number).resize(size)
        save(f"{number}.png", picture)
        save(f"{number}.bmp", picture)
        save(f"{number}.jpg", picture)
        save(f"{number}.webp", picture)
        save(f"{number}-twice.jpg", scaled(picture, 2))
    found = groups()
    assert all(len({path[0] for path in paths}) == 1 for paths in found)
    assert {paths[0][0] for paths in found} == set("012345")
    assert groups(similar=True)


def test_a_lossless_original_beats_its_fine_jpeg():
    gradient = Image.linear_gradient("L").point(lambda level: level // 2 + 60).convert("RGB")
    save("original.png", marked(gradient, (40, 40, 90, 90), "#a09a96"))
    save("copy.jpg", "original.png", quality=92)
    assert groups() == [["original.png", "copy.jpg"]]


@pytest.mark.parametrize("step", [1, -1])
def test_a_copy_that_two_keepers_could_give_goes_with_its_own(monkeypatch, step):
    """Reducing and compressing erase the noise that tells two shots apart."""
    for seed, name in enumerate("ab"):
        noise = np.random.default_rng(seed).normal(0, 2, (scene().height, scene().width, 1))
        shot = Image.fromarray((scene() + noise).clip(0, 255).astype(np.uint8))
        (
            save(f"{name}.jpg", shot),
            save(f"{name}-small.jpg", scaled(Image.open(f"{name}.jpg"), 0.4), quality=60),
        )
    assert compare("a.jpg", "b-small.jpg") is compare("b.jpg", "a-small.jpg") is Relation.SOURCE
    nearest = Shortlist.nearest
    monkeypatch.setattr(Shortlist, "nearest", lambda *given: nearest(*given)[::step])
    assert sorted(groups()) == [["a.jpg", "a-small.jpg"], ["b.jpg", "b-small.jpg"]]
