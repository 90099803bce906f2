"""`compare`: what one file's picture is to another's."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from copy_kit import save, scaled, scene
from photo_kit import scratch  # noqa: F401
from PIL import Image, ImageCms, ImageDraw, ImageFilter, ImageFont, ImageOps

from cbir.copies import pixels, resampling, sameness
from cbir.copies.sameness import Relation, compare
from cbir.errors import ImageError
from cbir.images import color
from cbir.images.frames import read_frames

DIFFERENT, EQUAL, SOURCE, COPY, SIMILAR = Relation


def relation(one, other):
    """`compare`, which must give the reverse for the files exchanged."""
    found = compare(one, other)
    assert compare(other, one) is {SOURCE: COPY, COPY: SOURCE}.get(found, found)
    return found


def by_opencv(kernel, **size):
    return lambda image: Image.fromarray(cv2.resize(np.asarray(image), None, interpolation=kernel, **size))


def in_linear_light(image):
    light = cv2.resize((np.asarray(image) / 255) ** 2.2, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return Image.fromarray(np.round(255 * light ** (1 / 2.2)).astype(np.uint8))


REDUCTIONS = {
    kernel.name: lambda image, kernel=kernel: scaled(image, 0.62, kernel) for kernel in Image.Resampling
}
REDUCTIONS |= {
    "in linear light": in_linear_light,
    "whole blocks": lambda image: image.reduce(2),
    "sharpened": lambda image: scaled(image, 0.62).filter(ImageFilter.UnsharpMask(0.8, 60, 0)),
    "OpenCV's linear, by a factor": by_opencv(cv2.INTER_LINEAR, fx=0.57, fy=0.57),
    "OpenCV's area, by a factor": by_opencv(cv2.INTER_AREA, fx=0.57, fy=0.57),
    "OpenCV's cubic, by a factor": by_opencv(cv2.INTER_CUBIC, fx=0.5, fy=0.5),
}


@pytest.mark.parametrize("name", ["copy.jpg", "copy.webp"])
@pytest.mark.parametrize("way", REDUCTIONS)
def test_a_reduced_copy_has_a_source_and_a_marked_one_has_none(way, name):
    original = Image.open(save("original.jpg", scene(300)))
    assert relation("original.jpg", save(name, REDUCTIONS[way](original), quality=75)) is SOURCE
    ImageDraw.Draw(original).rectangle((70, 50, 77, 57), "magenta")
    assert relation("original.jpg", save(name, REDUCTIONS[way](original), quality=75)) is DIFFERENT


@pytest.mark.parametrize(
    ("place", "oracle"),
    [
        (0, lambda row: Image.fromarray(row).resize((37, 1), Image.Resampling.LANCZOS)),
        (1, lambda row: Image.fromarray(row).resize((37, 1), Image.Resampling.BICUBIC)),
        (2, lambda row: cv2.resize(row, (37, 1), interpolation=cv2.INTER_AREA)),
        (3, lambda row: Image.fromarray(row).resize((37, 1), Image.Resampling.BILINEAR)),
        (4, lambda row: Image.fromarray(row).resize((37, 1), Image.Resampling.HAMMING)),
        (5, lambda row: Image.fromarray(row).resize((37, 1), Image.Resampling.BOX)),
        (6, lambda row: cv2.resize(row, (37, 1), interpolation=cv2.INTER_LINEAR)),
        (7, lambda row: cv2.resize(row, (37, 1), interpolation=cv2.INTER_CUBIC)),
        (8, lambda row: cv2.resize(row, (37, 1), interpolation=cv2.INTER_LANCZOS4)),
        (9, lambda row: Image.fromarray(row).resize((37, 1), Image.Resampling.NEAREST)),
        (10, lambda row: cv2.resize(row, (37, 1), interpolation=cv2.INTER_NEAREST)),
    ],
)
def test_filters_agree_with_pillow_and_opencv(place, oracle):
    row = np.random.default_rng(0).uniform(80, 180, (1, 101)).astype(np.float32)
    axis = resampling.Axis(np.arange(37), 101 / 37, 101)
    ours = resampling.along(axis.matrix(resampling.FILTERS[place], axis.span()), row[0, axis.span()])
    np.testing.assert_allclose(ours[2:-2], np.asarray(oracle(row))[0, 2:-2], atol=0.01)


@pytest.mark.parametrize(("name", "scale"), [("a.webp", 1), ("a.avif", 1), ("a.jpg", 1.5), ("a.png", 2)])
def test_where_the_source_is_not_plain_the_pair_is_similar(name, scale):
    original = Image.open(save("original.jpg", scene()))
    assert relation("original.jpg", save(name, scaled(original, scale), quality=85)) is SIMILAR
    assert relation("original.jpg", save(name, scaled(original, 0.6), quality=85)) is SOURCE


@pytest.mark.parametrize("export", ["export.jpg", "export.png"])
@pytest.mark.parametrize(("first", "between"), [(90, 85), (85, 90), (75, 85), (92, 90), (80, 60)])
def test_a_jpeg_is_no_copy_of_what_was_saved_from_it_twice(first, between, export):
    save("original.jpg", scene(), quality=first)
    save(export, save("between.jpg", "original.jpg", quality=between), quality=95)
    assert relation("original.jpg", export) in (SOURCE, SIMILAR, DIFFERENT)
    assert relation("original.jpg", save("control.jpg", "original.jpg", quality=45)) is SOURCE


def test_a_lossy_file_is_the_source_of_its_lossless_conversion():
    for name in "a.jpg", "a.webp":
        assert relation(save(name, scene()), save("a.png", name)) is SOURCE
    assert relation("a.png", save("a.bmp", "a.png")) is EQUAL


def test_jpegs_that_differ_in_their_tags_are_not_decoded(monkeypatch):
    monkeypatch.setattr(sameness, "frames_of", lambda *_: pytest.fail("decoded"))
    assert (
        relation(save("a.jpg", scene()), save("b.jpg", scene(), {"Model": "One"}, comment="Hello")) is EQUAL
    )
    with pytest.raises(pytest.fail.Exception):
        compare("a.jpg", save("c.jpg", scene(), {"Orientation": 3}))


def swapped_profile():
    """An ICC profile far from sRGB: that of sRGB with red and green exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"tXYZ").replace(b"gXYZ", b"rXYZ").replace(b"tXYZ", b"gXYZ")


def test_a_profile_may_be_kept_dropped_or_applied():
    profile = swapped_profile()
    small = scaled(Image.open(save("original.jpg", scene(), icc_profile=profile)), 0.6)
    assert relation("original.jpg", save("kept.jpg", small, icc_profile=profile)) is SOURCE
    assert relation("original.jpg", save("dropped.jpg", small, icc_profile=None)) is SOURCE
    assert relation("original.jpg", save("applied.jpg", color.to_srgb(small, profile))) is SOURCE


def test_the_only_file_with_the_profile_is_no_copy():
    profile = swapped_profile()
    original = Image.open(save("plain.jpg", scene()))
    assert relation("plain.jpg", save("small.jpg", scaled(original, 0.6), icc_profile=profile)) is SIMILAR
    assert relation("plain.jpg", save("tagged.jpg", scene(), icc_profile=profile)) is COPY


@pytest.mark.parametrize("suffix", ["ppm", "png", "tif"])
def test_more_bits_are_never_a_copy(suffix):
    levels = np.asarray(scene())[..., ::-1]
    cv2.imwrite(deep := f"deep.{suffix}", levels.astype(np.uint16) * 257)
    cv2.imwrite(other := f"other.{suffix}", levels.astype(np.uint16) * 257 ^ 1)
    assert relation(deep, other) is relation(deep, save("eight.png", scene())) is SIMILAR
    assert relation(deep, save("copy.jpg", scene())) is SOURCE
    cv2.imwrite(
        small := f"small.{suffix}", np.asarray(scaled(scene(), 0.5))[..., ::-1].astype(np.uint16) * 257
    )
    assert relation("eight.png", small) is SIMILAR


def test_inks_are_never_a_copy_of_colours():
    inks = scene().convert("CMYK")
    assert relation(save("a.tif", inks), save("b.tif", inks, dpi=(300, 300))) is EQUAL
    assert relation(save("large.png", scene()), save("small.tif", scaled(inks, 0.5))) is SIMILAR
    assert relation("a.tif", save("small.png", scaled(scene(), 0.5))) is SOURCE


def test_colours_under_transparent_pixels_count():
    (picture := scene().copy()).putalpha(
        Image.linear_gradient("L").resize(scene().size).point(lambda level: 255 * (level > 99))
    )
    cleared = Image.composite(picture, Image.new("RGBA", picture.size), picture.getchannel("A"))
    assert relation(save("a.png", picture), save("b.png", cleared)) is SIMILAR
    assert relation("a.png", save("b.tif", picture)) is EQUAL


def test_the_floor_follows_the_contrast():
    """In a mask of class numbers, one level is all the difference."""
    for name, level in ("one", 1), ("two", 2):
        ImageDraw.Draw(mask := Image.new("L", (200, 150))).ellipse((40, 30, 120, 110), level)
        save(f"{name}.png", mask)
        save(f"{name}-small.png", scaled(mask, 0.5, Image.Resampling.NEAREST))
    assert relation("one.png", "two-small.png") is DIFFERENT
    assert relation("two.png", "two-small.png") is not DIFFERENT


@pytest.mark.parametrize(("missing", "expected"), [(0, [SOURCE, SOURCE, EQUAL]), (100, [SIMILAR] * 3)])
def test_a_damaged_picture_makes_no_other_bytes_spare(missing, expected):
    for name, comment in ("original.jpg", "A"), ("tagged.jpg", "B"):
        whole = Path(save(name, scene(), comment=comment)).read_bytes()
        Path(name).write_bytes(whole[: len(whole) - missing])
    shown = next(read_frames("original.jpg", 0))
    others = save("small.jpg", scaled(shown, 0.5)), save("converted.png", shown), "tagged.jpg"
    assert [relation("original.jpg", other) for other in others] == expected


@pytest.mark.parametrize("orientation", [1, 6])
def test_large_pictures_go_through_a_file_in_strips(monkeypatch, orientation):
    monkeypatch.setattr(pixels, "_MOST_PIXELS_IN_MEMORY", 0)
    monkeypatch.setattr(pixels, "_STRIP_PIXELS", 5000)
    original = ImageOps.exif_transpose(
        Image.open(save("original.jpg", scene(), {"Orientation": orientation}))
    )
    for scale in 1, 0.7:
        copy = scaled(original, scale)
        assert relation("original.jpg", save("copy.jpg", copy, quality=60)) is SOURCE
        for top in range(0, copy.height - 4, 15):  # A mark is seen wherever the strips meet.
            ImageDraw.Draw(marked := copy.copy()).rectangle((40, top, 45, top + 5), "magenta")
            assert compare("original.jpg", save("marked.jpg", marked, quality=60)) is DIFFERENT


def test_a_pair_that_cannot_be_compared_is_named(monkeypatch):
    save("a.png", scene()), save("b.jpg", scene())
    Path("broken.jpg").write_bytes(Path("b.jpg").read_bytes()[:1500])
    with pytest.raises(ImageError, match=r"broken\.jpg"):
        compare("a.png", "broken.jpg")
    monkeypatch.setattr(sameness, "Remake", lambda *_: np.empty(1 << 60, np.uint8))
    with pytest.raises(ImageError, match=r"a\.png: not enough memory to compare it with b\.jpg"):
        compare("a.png", "b.jpg")


def receipt(total, size, ink, table=None):
    """Small print, alone or on a table whose contrast hides how pale it is."""
    page = Image.new("L", (320, 320), 238)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(size)
    for line in range(14):
        draw.text((20, 20 + 20 * line), f"Item {line} of the order    {37 * line % 89}.50", ink, font)
    draw.text((200, 160), total, ink, font)
    if table is not None:
        page = Image.fromarray(np.hstack([page, np.asarray(table.convert("L").resize((320, 320)))]))
    return page


@pytest.mark.parametrize("name", ["rough.jpg", "rough.webp"])
@pytest.mark.parametrize(("size", "ink"), [(7, 195), (9, 195), (11, 195), (7, 120), (9, 120), (7, 30)])
def test_a_copy_too_rough_to_show_another_digit_is_not_plain(name, size, ink):
    original = save("original.png", receipt("38.60", size, ink))
    assert relation(original, save(name, scaled(receipt("38.80", size, ink), 0.7), quality=30)) is not SOURCE
    assert relation(original, save(name, scaled(receipt("38.60", size, ink), 0.7), quality=92)) is SOURCE


@pytest.mark.parametrize(("size", "quality"), [(8, 75), (11, 45), (11, 60)])
def test_one_pale_digit_shows_in_the_frequencies(size, quality):
    one, other = (receipt(total, size, 170, scene()) for total in ("13.00", "18.00"))
    assert relation(save("original.png", one), save("other.jpg", other, quality=quality)) is DIFFERENT
    assert relation("original.png", save("copy.jpg", one, quality=quality)) is SOURCE
