"""A file is spare only if its keeper also holds whatever else is in it."""

import pytest
from copy_kit import CAMERA, checks, groups, save, scaled, scene  # noqa: F401
from photo_kit import scratch  # noqa: F401
from PIL import ExifTags, Image, PngImagePlugin


def reduced(path):
    return scaled(Image.open(path), 0.5)


def test_metadata_comes_before_the_folder():
    save("library/stripped.jpg", scene())
    save("card/tagged.jpg", scene(), CAMERA)
    assert groups("library", "card") == [["card/tagged.jpg", "library/stripped.jpg"]]


def test_shots_taken_at_different_times_are_different():
    save("a.jpg", scene(), CAMERA | {"SubsecTimeOriginal": "10"})
    save("b.jpg", scene(), CAMERA | {"SubsecTimeOriginal": "20"})
    save("c.jpg", "a.jpg", CAMERA | {"SubsecTimeOriginal": "10"}, quality=60)
    assert groups() == [["a.jpg", "c.jpg"]]


def test_the_frames_of_a_burst_are_told_apart_without_decoding(checks):  # noqa: F811
    for second in 1, 2:
        save(
            f"{second}.jpg", scene(), {"DateTimeOriginal": f"2020:01:02 03:04:0{second}"}, quality=90 + second
        )
    assert (groups(), len(checks)) == ([], 0)
    save("2.jpg", "1.jpg", {"DateTimeOriginal": "2020:01:02 03:04:01"}, quality=60)
    assert (groups(), len(checks)) == ([["1.jpg", "2.jpg"]], 1)


def test_the_only_copy_that_records_the_place_stays():
    def at(north, east):
        tags = ExifTags.GPS
        table = {tags.GPSLatitudeRef: "N", tags.GPSLatitude: (north, 0, 0)}
        return CAMERA | {"GPSInfo": table | {tags.GPSLongitudeRef: "E", tags.GPSLongitude: (east, 0, 0)}}

    save("original.jpg", scene(), at(0, 0))
    save("placed.jpg", reduced("original.jpg"), at(48, 2))
    save("plain.jpg", scaled(Image.open("original.jpg"), 0.6), CAMERA)
    assert groups() == [["original.jpg", "plain.jpg"]]


def xmp(body):
    names = (
        'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmlns:xmp="http://ns.adobe.com/xap/1.0/"'
    )
    return f"<rdf:RDF {names}><rdf:Description {body}</rdf:Description></rdf:RDF>".encode()


def iptc(caption):
    field = b"\x1c\x02\x78" + len(caption).to_bytes(2) + caption
    segment = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(field).to_bytes(4) + field
    return b"\xff\xed" + (len(segment) + 2).to_bytes(2) + segment


CAPTIONS = {
    "keyword": {"xmp": xmp("><dc:subject><rdf:Bag><rdf:li>Grandma</rdf:li></rdf:Bag></dc:subject>")},
    "rating": {"xmp": xmp('xmp:Rating="5">')},
    "broken XMP": {"xmp": b"<dc:title>Grandma"},
    "IPTC": {"extra": iptc(b"Grandma")},
    "EXIF": {"tags": {"ImageDescription": "Grandma"}},
}


@pytest.mark.parametrize("kind", CAPTIONS)
def test_a_caption_is_not_lost(kind):
    save("a.jpg", scene())
    save("captioned.jpg", scene(), **CAPTIONS[kind])
    save("b.jpg", scene(500))
    save("b-small.jpg", reduced("b.jpg"), **CAPTIONS[kind])
    save("c.jpg", scene(300), **CAPTIONS[kind])
    save("c-small.jpg", reduced("c.jpg"), **CAPTIONS[kind])
    assert sorted(groups()) == [["c.jpg", "c-small.jpg"], ["captioned.jpg", "a.jpg"]]


def test_what_an_editor_writes_by_itself_is_no_caption():
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Comment", "Created with GIMP")
    save("converted.png", save("a.jpg", scene()), pnginfo=texts)
    save("small.jpg", reduced("a.jpg"), xmp=xmp('xmp:Rating="0" xmp:CreatorTool="Editor">'))
    assert groups() == [["a.jpg", "converted.png", "small.jpg"]]
