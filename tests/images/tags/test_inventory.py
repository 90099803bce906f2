import io
import os
import pickle
import random
import shutil
import struct
import subprocess
import zlib

import pillow_heif
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational
from tag_kit import (
    FORMATS,
    PICTURE,
    Tag,
    array,
    box,
    encoded,
    exif,
    facts,
    iptc,
    position,
    texts,
    with_chunk,
    with_segment,
    xmp,
)

from cbir.images.tags import read_attributes, read_inventory

CAMERA = {Tag.Make: "Canon", Tag.Artist: "A. Adams"}
SHOT = {Tag.DateTimeOriginal: "2015:06:20 14:03:00", Tag.FNumber: 2.8, Tag.ISOSpeedRatings: 200}
EXIF = exif(CAMERA, SHOT | {Tag.FNumber: IFDRational(28, 10)}, position(48.5, -2.25))


@pytest.fixture
def inventory(tmp_path):
    def read(content):
        (tmp_path / "file").write_bytes(content)
        return read_inventory(tmp_path / "file")

    return read


@pytest.fixture
def lost(inventory):
    """What is lost by giving up the first file for the second, or for a bare JPEG."""
    return lambda content, keeper=None: inventory(content).missing_from(inventory(keeper or encoded()))


def jpeg(*main, **tables):
    return encoded(exif=exif(*main, **tables))


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.mark.parametrize("format", [*FORMATS, "GIF", "BMP", "PPM"])
def test_a_bare_file_holds_nothing_but_what_is_added_after_it(inventory, lost, format):
    bare = encoded(format)
    assert len(inventory(bare)) == len(inventory(bare + bytes(99))) == 0
    assert lost(bare + b"a video of the moment") == ["data after the picture"]
    assert lost(bare + b"a video of the moment", bare + b"a video of another one") == [
        "data after the picture"
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_exif_is_compared_by_value_across_formats_and_byte_orders(lost, format):
    tagged = encoded(format, exif=EXIF)
    assert set(lost(tagged)) == {
        "EXIF Make",
        "EXIF Artist",
        "EXIF FNumber",
        "EXIF ISOSpeedRatings",
        "capture time",
        "place",
    }
    same = jpeg(CAMERA, photo=SHOT, gps=position(48.5, -2.25), order="<")
    assert lost(tagged, same) == lost(same, tagged) == []
    assert lost(tagged, jpeg(CAMERA, photo=SHOT, gps=position(48.5, 2.25))) == ["place"]


@pytest.mark.parametrize("format", FORMATS)
def test_xmp_is_compared_by_value_however_it_is_written(lost, format):
    tagged = encoded(format, xmp=xmp('crs:Exposure="+1.2"', array("dc:subject", "sea", "sand")))
    respelled = xmp("", array("dc:subject", "sand", "sun", "sea") + "<crs:Exposure>+1.2</crs:Exposure>")
    respelled = encoded(xmp=respelled.replace(b"crs:", b"n:").replace(b":crs", b":n"))
    assert lost(tagged) == ["XMP crs:Exposure", "XMP dc:subject"]
    assert lost(tagged, respelled) == []
    assert lost(respelled, tagged) == ["XMP dc:subject"]


def test_the_order_of_a_sequence_and_the_fields_of_a_structure_count(lost):
    curve = encoded(xmp=xmp("", array("crs:Curve", "0", "9", kind="Seq")))
    assert lost(curve, encoded(xmp=xmp("", array("crs:Curve", "9", "0", kind="Seq")))) == ["XMP crs:Curve"]
    short = encoded(xmp=xmp("", '<crs:Look crs:Name="warm"/>'))
    long = '<crs:Look rdf:parseType="Resource"><crs:Name>{}</crs:Name></crs:Look>'
    assert lost(short, encoded(xmp=xmp("", long.format("warm")))) == []
    assert lost(short, encoded(xmp=xmp("", long.format("cold")))) == ["XMP crs:Look"]


def test_a_field_may_be_kept_in_another_standard(lost):
    in_exif = jpeg({Tag.ImageDescription: "Harbour"}, photo=SHOT, gps=position(48.5, -2.25))
    place = 'exif:GPSLatitude="48,30.00001N" exif:GPSLongitude="2,15,0W"'
    shot = 'exif:DateTimeOriginal="2015-06-20T14:03:00" exif:FNumber="28/10" exif:ISOSpeedRatings="200"'
    in_xmp = encoded(xmp=xmp(f"{place} {shot}", array("dc:description", "Harbour", kind="Alt")))
    assert lost(in_exif, in_xmp) == lost(in_xmp, in_exif) == []
    assert lost(with_segment(0xED, iptc((120, b"Harbour"))), in_exif) == []
    assert lost(with_segment(0xED, iptc((120, b"Port"))), in_exif) == ["IPTC Caption-Abstract"]


@pytest.mark.parametrize(
    "gps", [{0: b"\2\2\0\0"}, position(0, 0), position(0, 0) | {6: 0.0, 7: (0.0, 0.0, 0.0), 29: "1970:01:01"}]
)
def test_an_empty_gps_table_is_no_place(lost, gps):
    assert lost(jpeg(gps=gps)) == []
    assert lost(jpeg(gps=position(0, 7)), jpeg(gps=gps)) == ["place"]


def test_a_copy_whose_position_was_wiped_adds_nothing(lost):
    wiped = jpeg(gps=position(0, 0) | {29: "2015:06:20"})
    assert lost(wiped, jpeg(gps=position(1, 2) | {29: "2015:06:20"})) == []
    assert lost(wiped) == ["EXIF GPSDateStamp without a place"]


def test_zones_differ_and_an_editing_time_counts_only_as_the_sole_date(lost):
    east, west = (jpeg(photo=SHOT | {Tag.OffsetTimeOriginal: zone}) for zone in ("+02:00", "-02:00"))
    assert lost(east, west) == ["capture time (zone)"]
    edited = {Tag.DateTime: "2020:01:01 10:00:00"}
    assert lost(jpeg(edited, photo=SHOT), east) == []
    assert lost(jpeg(edited), east) == ["editing time"]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (with_segment(0xFE, b"Back row"), "comment"),
        (with_segment(0xFE, b"Lavc59.37.100, and back row"), "comment"),
        (with_segment(0xE1, b"FLIR\0\1\2"), "APP1 FLIR segment"),
        (with_segment(0xEC, b"Ducky\0\1\0\4\0\0\0\x50\0\2\0\2hi\0\0"), "APP12 Ducky segment"),
        (with_segment(0xE1, b"Exif\0\0MM\0*\0\0\xff\xff"), "unreadable EXIF"),
        (with_segment(0xED, b"Photoshop 3.0\0" + b"8BIM\x07\xd0\0\0\0\0\0\2ab"), "Photoshop resource 2000"),
        (encoded(xmp=b"<x:xmpmeta"), "unreadable XMP"),
        (encoded()[:-2] + b"\xff\xfe\0\6late\xff\xd9", "comment"),
        (encoded()[:20] + b"stray" + encoded()[20:], "data between segments"),
        (jpeg({0xC7FF: "private"}), "EXIF tag 51199"),
        (encoded("PNG", pnginfo=texts(parameters="a cat")), "PNG parameters"),
        (encoded("PNG", pnginfo=texts(**{"exif:Artist": "me"})), "EXIF Artist"),
        (with_chunk(b"mkTS", b"layers"), "PNG mkTS chunk"),
        (with_chunk(b"tEXt", b"\x1b[2J\0x"), "PNG \\x1b[2J"),
        (encoded("GIF", comment=b"Back row" * 50), "comment"),
        (encoded("PPM").replace(b"P6\n", b"P6\n# Back row\n", 1), "comment"),
        (b"P2 1 1 9\n5 # five", "text among the pixels"),
        (encoded("TIFF", tiffinfo={37724: b"layers" * 2_000_000}), "EXIF ImageSourceData"),
        (encoded("TIFF", PICTURE.convert("RGBX")), "extra channels"),
        (encoded("HEIF") + box(b"mpvd", b"video"), "mpvd box"),
        (encoded("JXL") + box(b"jumb", b"signed"), "jumb box"),
        (encoded("MPO", save_all=True, append_images=[PICTURE]), "gain map, depth map or further picture"),
        (b"FUJIFILM", "camera RAW data"),
        (b"not a picture", "data that cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whatever_is_not_known_to_be_worthless_counts(lost, content, name):
    assert name in [found.replace("tag 37724", "ImageSourceData") for found in lost(content)]
    assert lost(content, content) == []


@pytest.mark.parametrize(
    "content",
    [
        with_segment(0xFE, b"Lavc59.37.100\0"),
        with_segment(0xFE, b"CREATOR: gd-jpeg v1.0 (using IJG JPEG v80), quality = 85\n"),
        with_segment(0xEC, b"Ducky\0\1\0\4\0\0\0\x50\0\0"),
        jpeg({Tag.Software: "GIMP", Tag.Orientation: 6, Tag.XResolution: 72.0, Tag.ImageDescription: "  "}),
        encoded(progressive=True, restart_marker_blocks=1, icc_profile=b"profile"),
        encoded()[:-2],
        encoded("PNG", dpi=(300, 300), pnginfo=texts(**{"date:create": "2020", "exif:PixelXDimension": "9"})),
        encoded("TIFF", PICTURE.convert("RGBA"), compression="tiff_lzw"),
        encoded("TIFF", big_tiff=True, save_all=True, append_images=[PICTURE]),
        encoded("GIF", save_all=True, append_images=[PICTURE.rotate(9)], loop=0),
        encoded("BMP", PICTURE.convert("P")),
        encoded("PPM", PICTURE.convert("L").convert("I;16")),
        encoded("AVIF", PICTURE.convert("RGBA").rotate(9)),
        encoded("HEIF", PICTURE.convert("RGBA").rotate(9), thumbnails=[16]),
    ],
    ids=lambda _: "",
)
def test_what_only_describes_the_encoding_is_worthless(lost, content):
    assert lost(content) == []


def test_every_digit_of_a_geotiff_counts(lost):
    here, there = (
        encoded("TIFF", tiffinfo={33922: (0.0, 0.0, 0.0, east, 5e6, 0.0)}) for east in (5e5, 5e5 + 0.01)
    )
    assert lost(here, here) == []
    assert len(lost(here, there)) == 1


def test_a_further_picture_in_a_heif_counts(lost):
    heif, file = pillow_heif.from_pillow(PICTURE), io.BytesIO()
    heif.add_from_pillow(PICTURE.rotate(9))
    heif.save(file)
    assert lost(file.getvalue()) == ["gain map, depth map or further picture"]


def test_extended_xmp_is_put_together(lost):
    packet, mark = xmp('crs:Exposure="1"'), b"http://ns.adobe.com/xmp/extension/\0" + b"A" * 32
    first, second = (mark + struct.pack(">2I", len(packet), at) + packet[at : at + 300] for at in (0, 300))
    assert len(packet) <= 600
    split = with_segment(0xE1, second, with_segment(0xE1, first))
    assert (lost(split), lost(split, encoded(xmp=packet))) == (["XMP crs:Exposure"], [])


def test_a_makers_note_may_move_with_or_without_new_offsets(lost):
    def noted(artist, serial=b"serial 1", counted_from=None):
        def content(start):
            rows = [struct.pack(">HHII", tag, 2, 8, start + 42 + 8 * tag) for tag in range(3)]
            note = b"\0\3" + b"".join(rows) + bytes(4) + b"owner A lens 50 " + serial
            return exif({Tag.Artist: artist}, {Tag.MakerNote: note})

        start = content(0).index(b"owner A") - 42 - 6
        return encoded(exif=content(counted_from or start))

    original = noted("")
    assert lost(original, noted("a name that moves the note")) == []
    assert lost(original, noted("a name that moves the note", counted_from=9000)) == []
    assert lost(original, noted("", serial=b"serial 2")) == ["camera maker's notes"]


def test_a_compressed_box_is_read(lost):
    brotli = pytest.importorskip("brotli")
    packed = encoded("JXL") + box(b"brob", b"Exif" + brotli.compress(bytes(4) + EXIF[6:]))
    assert "place" in lost(packed)
    assert lost(packed, encoded(exif=EXIF)) == []
    assert lost(encoded("JXL") + box(b"brob", b"xml " + brotli.compress(bytes(20 << 20), quality=1))) == [
        "brob box"
    ]


def test_bombs_are_not_expanded(lost):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    laughs = f'<!DOCTYPE x [<!ENTITY e0 "ha">{entities}]>'.encode() + xmp('dc:title="&e9;"')
    assert (
        lost(encoded(xmp=laughs)) == lost(encoded(xmp=laughs.decode().encode("utf-16"))) == ["unreadable XMP"]
    )
    assert lost(encoded(xmp=xmp("", "<dc:a>" * 3000 + "</dc:a>" * 3000))) == ["unreadable XMP"]
    assert lost(with_chunk(b"zTXt", b"key\0\0" + zlib.compress(bytes(20 << 20), 1))) == ["PNG zTXt chunk"]
    circle = b"MM\0*\0\0\0\x08" + struct.pack(">HHHIII", 1, 0x8769, 4, 1, 8, 8)
    assert lost(encoded(exif=b"Exif\0\0" + circle)) == ["unreadable EXIF"]


def test_tags_in_extended_attributes_count(tmp_path, inventory):
    path = tmp_path / "tagged.jpg"
    path.write_bytes(encoded())
    try:
        os.setxattr(path, "user.DOSATTRIB", b"0x20")
    except (AttributeError, OSError):
        pytest.skip("extended attributes cannot be set here")
    assert len(read_inventory(path)) == len(read_attributes(path)) == 0
    os.setxattr(path, "user.xdg.tags", b"sea,sand")
    assert len(read_attributes(path)) == 2
    assert read_inventory(path).missing_from(inventory(encoded())) == ["attribute user.xdg.tags"]
    assert (
        read_inventory(path).missing_from(inventory(with_segment(0xED, iptc((25, b"sand"), (25, b"sea")))))
        == []
    )


@pytest.mark.parametrize("format", [*FORMATS, "GIF", "BMP", "PPM"])
def test_damage_never_raises(inventory, format):
    rng = random.Random(format)
    whole = encoded(format, PICTURE.resize((8, 8)), exif=EXIF, xmp=xmp('xmp:Rating="3"'), comment=b"Back row")
    for _ in range(int(os.environ.get("CBIR_FUZZ", 100))):
        damaged = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, len(whole))])])
        for _ in range(rng.randrange(1, 6)):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 255, rng.randrange(256)])
        found = inventory(damaged)
        assert found.missing_from(pickle.loads(pickle.dumps(found))) == []
        assert facts(damaged).rating in (None, *range(-1, 6))


@pytest.mark.parametrize(
    ("command", "suffix"),
    [
        pytest.param(command, suffix, marks=needs(command.split()[0]))
        for command, suffixes in {
            # ImageMagick's `convert` shares its name with other programs.
            "mogrify -resize 50% -format {suffix} -path {copy.parent} {source}": "jpg png tif webp gif bmp ppm",
            "mogrify -thumbnail 16 -format {suffix} -path {copy.parent} {source}": "png",
            "ffmpeg -i {source} {copy}": "jpg tif",
            "cwebp -metadata all {source} -o {copy}": "webp",
            "cjxl {source} {copy}": "jxl",
            "exiftool -Software=x {source} -o {copy}": "jpg",
        }.items()
        for suffix in suffixes.split()
    ],
)
def test_other_programs_copies_add_nothing(tmp_path, command, suffix):
    source, copy = tmp_path / "photo.jpg", tmp_path / "copies" / f"photo.{suffix}"
    copy.parent.mkdir()
    tagged = encoded(exif=EXIF, xmp=xmp('xmp:Rating="3"'), comment=b"Back row")
    source.write_bytes(with_segment(0xED, iptc((25, b"a keyword of some length")), tagged))
    words = [word.format(source=source, copy=copy, suffix=suffix) for word in command.split()]
    subprocess.run(words, check=True, capture_output=True)
    assert read_inventory(copy).missing_from(read_inventory(source)) == []


@needs("cjxl")
def test_a_recompressed_jpeg_keeps_its_comment_and_trailer(tmp_path, lost):
    pytest.importorskip("brotli")
    source = encoded(comment=b"Back row") + b"a video"
    (tmp_path / "a.jpg").write_bytes(source)
    subprocess.run(["cjxl", "a.jpg", "a.jxl"], cwd=tmp_path, check=True, capture_output=True)
    recompressed = (tmp_path / "a.jxl").read_bytes()
    assert lost(recompressed) == ["comment", "data after the picture"]
    assert lost(source, recompressed) == []


@pytest.mark.parametrize(("kind", "names"), [(0, []), (1, ["extra channels"])])
def test_a_depth_channel_in_a_jpeg_xl_counts_but_alpha_does_not(lost, kind, names):
    # From the lowest bit: 8 by 8 pixels, 8 bits deep, one more channel, and that channel's kind.
    header = 0x41 | 1 << 14 | 1 << 15 | kind << 18
    assert lost(b"\xff\n" + header.to_bytes(8, "little")) == names


def test_a_phones_heic_holds_all_that_its_export_does(shared_data, lost):
    original = (shared_data / "formats/heic/iphone_13_pro_max.HEIC").read_bytes()
    export = encoded(picture=Image.new("RGB", (8, 8)), exif=pillow_heif.open_heif(original).info["exif"])
    assert lost(export, original) == []
    assert "gain map, depth map or further picture" in lost(original, export)
