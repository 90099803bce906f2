"""An original is never spare beside an export of it, however large or crisp that is."""

import numpy as np
import pytest
from copy_kit import CAMERA, groups, save, scaled, scene
from photo_kit import scratch  # noqa: F401
from PIL import Image, ImageFilter, ImageOps

from cbir.copies.sameness import Relation, compare


def grainy(image, strength=2):
    pixels = np.asarray(image) + np.random.default_rng(0).normal(0, strength, (image.height, image.width, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def assert_stays(original, export):
    """The control, a plain reduced copy of the original, shows that files are compared and can be spare."""
    assert compare(export, original) not in (Relation.SOURCE, Relation.EQUAL)
    save("control.jpg", scaled(Image.open(original), 0.6), quality=70)
    spare = {path for paths in groups() for path in paths[1:]}
    assert spare - {export} == {"control.jpg"}


def test_beside_an_enlarged_thumbnail():
    original = save("original.jpg", scene())
    assert_stays(original, save("export.jpg", scaled(scaled(scene(), 0.5), 3), quality=98))


CRISPER = {
    "sharpened": lambda image: image.filter(ImageFilter.UnsharpMask(0.6, 30, 0)),
    "grainy": grainy,
    "enlarged and sharpened": lambda image: scaled(image, 2).filter(ImageFilter.UnsharpMask(1.5, 50, 0)),
}


@pytest.mark.parametrize("edit", CRISPER)
@pytest.mark.parametrize("quality", [85, 95])
def test_beside_a_crisper_export(edit, quality):
    original = save("original.jpg", scene(), CAMERA, quality=quality)
    assert_stays(original, save("export.jpg", CRISPER[edit](Image.open(original)), CAMERA, quality=98))


@pytest.mark.parametrize("name", ["original.png", "original.webp"])
@pytest.mark.parametrize(("scale", "radius"), [(1.5, 1), (2, 1.5), (3, 2)])
def test_without_a_jpeg_grid_beside_a_sharpened_enlargement(name, scale, radius):
    enlarged = scaled(Image.open(save(name, scaled(scene(500), 0.8))), scale)
    assert_stays(
        name, save("export.jpg", enlarged.filter(ImageFilter.UnsharpMask(radius, 60, 0)), quality=95)
    )


FAINT_EDITS = {
    "sharpened": lambda image: image.filter(ImageFilter.UnsharpMask(1, 25, 0)),
    "softened": lambda image: image.filter(ImageFilter.GaussianBlur(0.4)),
    "resampled": lambda image: image.rotate(0.03, Image.Resampling.BICUBIC),
    "grainy": grainy,
    "banded": lambda image: ImageOps.posterize(image, 6).point(lambda level: level + 2),
}


@pytest.mark.parametrize("export", ["export.jpg", "export.png", "export.avif"])
@pytest.mark.parametrize("edit", FAINT_EDITS)
def test_of_unstated_quality_beside_a_faint_edit(edit, export):
    original = save("original.webp", scaled(scene(500), 0.6), quality=80)
    assert_stays(original, save(export, FAINT_EDITS[edit](Image.open(original)), quality=95, speed=10))


ENLARGEMENTS = {
    "grainy": lambda image: grainy(grainy(grainy(grainy(scaled(image, 2))))),
    "compressed": lambda image: Image.open(save("rough.jpg", scaled(image, 3), quality=50)),
    **{
        f"repeated {scale}": lambda image, scale=scale: scaled(image, scale, Image.Resampling.NEAREST)
        for scale in (1.25, 1.5, 3)
    },
}


@pytest.mark.parametrize("name", ["original.png", "original.webp"])
@pytest.mark.parametrize("way", ENLARGEMENTS)
def test_beside_an_enlargement_with_false_detail(name, way):
    original = Image.open(save(name, scaled(scene(), 0.8), quality=80))
    for export in "export.png", "export.jpg":
        assert compare(save(export, ENLARGEMENTS[way](original), quality=80), name) is not Relation.SOURCE
    assert compare(save("source.png", scene()), name) is Relation.SOURCE


@pytest.mark.parametrize(("number", "grain"), [(300, 4), (500, 6), (100, 9)])
def test_beside_an_enlargement_whose_grain_hides_the_marks_of_its_compression(number, grain):
    original = save("original.jpg", scaled(scene(number), 0.7), quality=60 if grain > 4 else 75)
    assert_stays(original, save("export.jpg", grainy(scaled(Image.open(original), 1.5), grain), quality=95))


def test_a_source_whose_only_detail_is_noise_has_copies():
    blurred = scene().filter(ImageFilter.GaussianBlur(3))
    original = save("original.jpg", grainy(blurred, 6), quality=95)
    assert (
        compare(original, save("copy.jpg", scaled(Image.open(original), 0.5), quality=75)) is Relation.SOURCE
    )
