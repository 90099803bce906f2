"""Regions, masks and points, in pixels and percentages."""

import numpy as np
import pytest
from format_kit import stored_as
from photo_kit import photo, saved
from PIL import Image

import cbir
from cbir.images import selection
from cbir.images.decode import load
from cbir.images.selection import Selection, parse_places

PHOTO = photo(1, (200, 100))


def test_percentages_are_of_the_upright_width_and_height():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(stored_as(PHOTO, 6), "PNG", exif=exif)
    for source in PHOTO, data:
        chosen = Selection(source, parse_places("10%, 20%,50%,30", "X,Y,W,H"), None)
        assert chosen.box == (20, 20, 120, 50)
        assert chosen.picture(128).image == PHOTO.crop(chosen.box)


def test_a_point_may_be_a_percentage():
    whole = Selection(PHOTO, None, None)
    picture = whole.picture(100)
    assert whole.point(("50%", "50%"), picture) == whole.point((100, 50), picture) == (50, 25)
    assert whole.point(("100%", "100%"), picture) == (99, 49)


@pytest.mark.parametrize("text", ["1,2,3", "a,1,2,3", "1,2,3,%", "1,2,3,nan", "1,2,3,inf%", "1,2,3,4%%"])
def test_nonsense_is_refused(text):
    with pytest.raises(cbir.UsageError):
        parse_places(text, "X,Y,W,H")


def test_a_region_outside_the_picture_is_named_as_it_was_given():
    with pytest.raises(cbir.UsageError, match="60%,0,60%,10 goes outside the 200×100"):
        Selection(PHOTO, ("60%", 0, "60%", 10), None)


@pytest.mark.parametrize("masked", [False, True])
def test_a_large_picture_is_decoded_no_larger_than_its_selection_needs(masked, monkeypatch):
    data, asked = saved(photo(1, (2400, 1600)), "JPEG"), []
    mask = Image.new("1", (240, 160))
    mask.paste(1, (30, 20, 150, 100))
    chosen = Selection(data, None, mask) if masked else Selection(data, (300, 200, 1200, 800), None)
    exact = load(load(data, 0).image.crop((300, 200, 1500, 1000)), 64)
    monkeypatch.setattr(selection, "load", lambda source, size: asked.append(size) or load(source, size))
    assert np.abs(chosen.picture(64).planes.astype(int) - exact.planes).mean() < 1.5
    assert asked[0] == 300


def test_a_thin_stroke_on_a_large_picture_still_selects():
    mask = Image.new("1", (2400, 1600))
    mask.paste(1, (0, 801, 2400, 802))
    assert Selection(saved(Image.new("RGB", mask.size, "blue"), "JPEG"), None, mask).picture(64).width == 64
