import json
import os
import struct
import subprocess
import sys
from datetime import datetime

import pytest
from PIL.TiffImagePlugin import IFDRational
from tag_kit import FORMATS, Tag, array, box, encoded, exif, facts, iptc, position, texts, with_segment, xmp

from cbir.images.tags import Facts, read_facts, sidecars_of

TAKEN = datetime(2015, 6, 20, 14, 3)
CAMERA = {Tag.Make: "Apple", Tag.Model: "iPhone 5"}
SHOT = {Tag.DateTimeOriginal: "2015:06:20 14:03:00", Tag.OffsetTimeOriginal: "-07:00", Tag.LensModel: "4 mm"}
EXIF = exif(CAMERA, SHOT, position(-33.5, -70.25))
KNOWN = Facts(TAKEN, "Apple iPhone 5", "4 mm", -33.5, -70.25)


@pytest.mark.parametrize("format", FORMATS)
def test_exif_in_every_format(format):
    name = "heic" if format == "HEIF" else format.lower()
    assert facts(encoded(format)) == Facts(format=name)
    assert facts(encoded(format, exif=EXIF)) == KNOWN._replace(format=name)


@pytest.mark.parametrize("format", FORMATS)
def test_xmp_in_every_format(format):
    regions = "".join(
        f'<rdf:li rs:Name="{name}" rs:Type="{type}"/>' for name, type in [("Zoë", "Face"), ("Rex", "Pet")]
    )
    packet = xmp(
        'photoshop:DateCreated="2015-06-20T14:03:00.25+09:00" xmp:Rating="4.0" '
        'exif:GPSLatitude="33,30.0S" exif:GPSLongitude="179,45,0W"',
        '<dc:description><rdf:Alt><rdf:li xml:lang="de">Hafen</rdf:li>'
        '<rdf:li xml:lang="x-default">Fish &amp; chips</rdf:li></rdf:Alt></dc:description>'
        f'<rs:Regions rdf:parseType="Resource"><rs:RegionList><rdf:Bag>{regions}</rdf:Bag></rs:RegionList></rs:Regions>'
        + array("dc:subject", "sea", "海"),
    )
    taken = TAKEN.replace(microsecond=250_000)
    assert facts(encoded(format, xmp=packet))[:-1] == (
        taken,
        "",
        "",
        -33.5,
        -179.75,
        "Fish & chips",
        ("sea", "海"),
        ("Zoë",),
        4,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_iptc(encoding):
    datasets = (
        (55, b"20150620"),
        (60, b"140300+0200"),
        (120, "“Café”".encode(encoding)),
        (25, b"a"),
        (25, b"b"),
    )
    assert facts(with_segment(0xED, iptc(*datasets))) == Facts(
        TAKEN, caption="“Café”", keywords=("a", "b"), format="jpeg"
    )


def test_windows_keywords_and_png_texts():
    assert facts(encoded(exif=exif({Tag.XPKeywords: "sea; 海\0".encode("utf-16-le")}))).keywords == (
        "sea",
        "海",
    )
    png = encoded(
        "PNG", pnginfo=texts(Description="Harbour", **{"Creation Time": "Sat, 20 Jun 2015 14:03:00 +0900"})
    )
    assert facts(png) == Facts(TAKEN, caption="Harbour", format="png")


def cr3():
    def bare(tags):
        return exif(tags)[6:]

    gps = b"MM\0*" + struct.pack(">IH", 8, 4)
    gps += struct.pack(">HHI4sHHIIHHI4sHHIII", 1, 2, 2, b"S", 2, 5, 1, 62, 3, 2, 2, b"W", 4, 5, 1, 70, 0)
    gps += struct.pack(">4I", 67, 2, 281, 4)
    tables = box(b"CMT1", bare(CAMERA)) + box(b"CMT2", bare(SHOT)) + box(b"CMT4", gps)
    canon = box(b"uuid", bytes.fromhex("85c0b687820f11e08111f4ce462b6a48") + tables)
    return box(b"ftyp", b"crx \0\0\0\1crx isom") + box(b"moov", canon)


def raws():
    preview, tiff = encoded(exif=EXIF), EXIF[6:]
    section = b"SECi" + struct.pack("<6I", 0x20000, 2, 18, 32, 24, 0) + preview
    sections = b"SECd" + struct.pack("<4I4sI", 0x20000, 1, 256, len(section), b"IMA2", 256 + len(section))
    return {
        "cr3": cr3(),
        "raf": b"FUJIFILMCCD-RAW 0201".ljust(84, b"\0")
        + struct.pack(">2I", 160, len(preview)).ljust(76, b"\0")
        + preview,
        "orf": b"MMOR" + tiff[4:],
        "mrw": b"\0MRM" + (len(tiff) + 8).to_bytes(4) + b"\0TTW" + len(tiff).to_bytes(4) + tiff,
        "x3f": b"FOVb\0\0\2\0".ljust(256, b"\0") + section + sections,
    }


@pytest.mark.parametrize("format", raws())
def test_raw_containers(format):
    assert facts(raws()[format], f"a.{format.upper()}".encode()) == KNOWN._replace(format=format)


def crw():
    def heap(*records):
        data, table = b"", b""
        for tag, content in records:
            table += struct.pack("<H2I", tag, len(content), len(data))
            data += content
        return data + struct.pack("<H", len(records)) + table + struct.pack("<I", len(data))

    camera = heap((0x080A, b"Canon\0Canon EOS D30\0"))
    properties = heap((0x180E, struct.pack("<3I", 1434808980, 0, 0)), (0x2807, camera))
    return b"II\x1a\0\0\0HEAPCCDR".ljust(26, b"\0") + heap((0x300A, properties))


def test_canons_first_raw_format():
    assert facts(crw(), b"a.crw") == Facts(TAKEN, "Canon EOS D30", format="crw")


@pytest.mark.parametrize(
    ("path", "camera", "lens", "format"),
    [
        ("more-formats/nikon_d2h.nef", "NIKON D2H", "", "nef"),
        ("more-formats/panasonic_lx7.rw2", "Panasonic DMC-LX7", "", "rw2"),
        ("tagged/Nikon D40.jpg", "NIKON D40", "18-55mm f/3.5-5.6", "jpeg"),
        ("tagged/Canon EOS REBEL T3i.jpg", "Canon EOS REBEL T3i", "EF-S18-55mm f/3.5-5.6 IS II", "jpeg"),
        ("tagged/Olympus PEN E-P3.jpg", "OLYMPUS IMAGING CORP. E-P3", "OLYMPUS M.17mm F1.8", "jpeg"),
    ],
)
def test_real_cameras(shared_data, path, camera, lens, format):
    found = facts((shared_data / path).read_bytes(), path.encode())
    assert (found.camera, found.lens, found.format) == (camera, lens, format)


@pytest.mark.parametrize(
    "written",
    [
        "0000:00:00 00:00:00",
        "    :  :     :  :  ",
        "1970:01:01 00:00:00",
        "1601:01:01 09:00:00",
        "2255:01:01 09:00:00",
        "2015:02:30 09:00:00",
        "unknown",
    ],
)
def test_an_absurd_time_gives_way_to_the_next_tag(written):
    assert (
        facts(
            encoded(exif=exif({Tag.DateTime: "2020:01:01 10:00:00"}, {Tag.DateTimeOriginal: written}))
        ).taken
        is None
    )
    times = {
        Tag.DateTimeOriginal: written,
        Tag.DateTimeDigitized: "2015:06:20 14:03:00",
        Tag.SubsecTimeDigitized: "05",
    }
    assert facts(encoded(exif=exif(photo=times))).taken == TAKEN.replace(microsecond=50_000)


@pytest.mark.parametrize(
    "gps", [position(0, 0), position(91, 5), {0: b"\2\2\0\0"}, position(1, 1) | {2: (IFDRational(1, 0),) * 3}]
)
def test_no_place(gps):
    assert facts(encoded(exif=exif(CAMERA, gps=gps))) == Facts(camera="Apple iPhone 5", format="jpeg")


def test_the_equator_is_a_place():
    assert facts(encoded(exif=exif(gps=position(0, -7))))[3:5] == (0, -7)


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("IMG-20150620-WA0001.jpg", datetime(2015, 6, 20)),
        ("IMG_20150620_140300.jpg", TAKEN),
        ("PXL_20150620_140300123.MP.jpg", TAKEN),
        ("20150620140300.jpg", TAKEN),
        ("2015-06-20 14.03.00.jpg", TAKEN),
        ("signal-2015-06-20-14-03-00-123.jpg", TAKEN),
        ("Screenshot 2015-06-20 at 2.03.00\u202fPM.png", TAKEN),
        ("2015-06-20 0042.jpg", datetime(2015, 6, 20)),
        ("2015-06-20/IMG_0001.jpg", None),
        ("IMG_20151340.jpg", None),
        ("920150620.jpg", None),
        ("2015062012.jpg", None),
        ("20150620-1a2b-4c3d-8e4f-0123456789ab.jpg", None),
    ],
)
def test_a_date_in_the_name_is_used_failing_the_tags(name, taken):
    assert facts(encoded(), name.encode()).taken == taken
    older = exif(photo={Tag.DateTimeOriginal: "1999:01:02 03:04:05"})
    assert facts(encoded(exif=older), name.encode()).taken == datetime(1999, 1, 2, 3, 4, 5)


def test_a_broken_block_leaves_the_others():
    assert facts(encoded(exif=EXIF, xmp=b"<broken")) == KNOWN._replace(format="jpeg")
    assert facts(encoded(exif=EXIF[:20], xmp=xmp('xmp:Rating="2"'))).rating == 2
    assert facts(b"") == Facts()


@pytest.fixture
def beside(tmp_path):
    def read(picture, name="a.jpg", **sidecars):
        for suffix, content in sidecars.items():
            (tmp_path / f"{name}.{suffix}").write_bytes(content)
        (tmp_path / name).write_bytes(picture)
        names = sidecars_of(name.encode(), set(os.listdir(bytes(tmp_path))))
        with open(tmp_path / name, "rb") as file:
            found = read_facts(file, bytes(tmp_path / name), names)
            assert found == read_facts(
                file, bytes(tmp_path / name), [bytes(tmp_path) + b"/" + n for n in names]
            )
        return found

    return read


def test_a_sidecar_overrules_only_what_it_states(beside):
    picture = encoded(exif=EXIF, xmp=xmp('xmp:Rating="5"', array("dc:subject", "old")))
    sidecar = xmp('xmp:Rating="0" exif:DateTimeOriginal="2015-06-20T15:03:00"', array("dc:subject", "new"))
    assert beside(picture, xmp=sidecar) == KNOWN._replace(
        taken=TAKEN.replace(hour=15), keywords=("new",), rating=0, format="jpeg"
    )
    assert beside(picture, xmp=xmp('photoshop:DateCreated="2015-06-20"')).taken == TAKEN


def test_takeouts_time_is_the_last_resort(beside):
    record = {
        "description": "Harbour",
        "people": [{"name": "Zoë"}],
        "photoTakenTime": {"timestamp": "1434834180"},
        "geoData": {"latitude": 0.0, "longitude": 0.0},
        "geoDataExif": {"latitude": -1.5, "longitude": 2},
    }
    sidecar, utc = json.dumps(record).encode(), TAKEN.replace(hour=21)
    assert beside(encoded(), json=sidecar) == Facts(
        utc, "", "", -1.5, 2, "Harbour", (), ("Zoë",), None, "jpeg"
    )
    assert beside(encoded(exif=EXIF), json=sidecar).taken == TAKEN
    assert beside(encoded(), "IMG_20150620_140300.jpg", json=sidecar).taken == TAKEN


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[1]",
        b"null",
        b"[" * 9999,
        b'{"description": 5, "people": "x", "geoData": {"latitude": NaN, "longitude": 1}}',
        b'{"photoTakenTime": {"timestamp": 1e30}}',
    ],
    ids=lambda _: "",
)
def test_a_foreign_json_is_ignored(beside, content):
    assert beside(encoded(), json=content) == Facts(format="jpeg")


LONG = "Screenshot_20220207_102421_com.snapchat.android.jpg"


@pytest.mark.parametrize(
    ("name", "sidecar"),
    [
        ("a.NEF", "a.xmp"),
        ("a.jpg", "a.jpg.XMP"),
        ("a.jpg", "a.jpg.json"),
        ("a.jpg", "a.jpg.supplemental-metadata.json"),
        ("a.jpg", "a.jpg.suppl.json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a(1).jpg", "a(1).jpg.json"),
        ("a-edited.jpg", "a.jpg.json"),
        ("a-modifié(2).jpg", "a.jpg(2).json"),
        ("a(2)-edited.jpg", "a.jpg(2).json"),
        (LONG, LONG[:46] + ".json"),
        ("é" * 50 + ".jpg", "é" * 46 + ".json"),
    ],
)
def test_sidecars_names(name, sidecar):
    others = {b"b.jpg.json", b"a.png.json", b"a.jpg(3).json", b"aa.xmp", b"metadata.json"}
    assert sidecars_of(name.encode(), others) == []
    assert sidecars_of(name.encode(), others | {sidecar.encode()}) == [sidecar.encode()]


def test_a_numbered_picture_is_another_picture_and_xmp_comes_first():
    siblings = {b"a.jpg.json", b"a.xmp", b"a.jpg.xmp"}
    assert sidecars_of(b"a(1).jpg", siblings) == []
    assert sidecars_of(b"a.jpg", siblings) == [b"a.jpg.xmp", b"a.xmp", b"a.jpg.json"]


def test_importing_loads_nothing_heavy():
    script = (
        "import sys, cbir.images.tags; print(*{'PIL', 'numpy', 'xml', 'json'} & set(sys.modules), end='.')"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "."
