"""Reading metadata: agreement with exiftool, and speed."""

import json
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from datetime import datetime

from PIL import Image

from benchmarks import inputs
from benchmarks.harness import header, missed, row
from cbir.images.tags import read_facts, sidecars_of

REAL = ["tagged", "phone", "camera", "formats", "more-formats"]
ENCODERS = {"jxl": ["cjxl", "{source}", "{target}"], "heic": ["heif-enc", "{source}", "-o", "{target}"]}
WRITTEN = {
    "exif": [
        "-EXIF:DateTimeOriginal=2015:06:20 14:03:00",
        "-EXIF:SubSecTimeOriginal=25",
        "-EXIF:OffsetTimeOriginal=-07:00",
        "-EXIF:Make=Canon",
        "-EXIF:Model=Canon EOS 5D",
        "-EXIF:LensModel=EF50mm f/1.8",
        "-EXIF:ImageDescription=Žuta kuća",
        "-EXIF:GPSLatitude*=-33.8568",
        "-EXIF:GPSLongitude*=-70.25",
        "-EXIF:XPKeywords=sea;海",
        "-EXIF:Rating=4",
    ],
    "xmp": [
        "-XMP-exif:DateTimeOriginal=1999:12:31 23:30:00+09:00",
        "-XMP-tiff:Make=Apple",
        "-XMP-tiff:Model=iPhone 5",
        "-XMP-aux:Lens=4 mm",
        "-XMP-dc:Description=Fish & <chips>",
        "-XMP:GPSLatitude=-12.5",
        "-XMP:GPSLongitude=-179.99",
        "-XMP-dc:Subject=beach",
        "-XMP-dc:Subject=été",
        "-XMP:PersonInImage=Marie Curie",
        "-XMP-xmp:Rating=-1",
    ],
    "iptc": [
        "-IPTC:DateCreated=1974:06:01",
        "-IPTC:TimeCreated=12:00:01+02:00",
        "-IPTC:Caption-Abstract=Café “Nord”",
        "-IPTC:Keywords=one",
        "-IPTC:Keywords=zwölf",
    ],
}


def written_files(folder):
    """Each kind of tags, written by exiftool into each format that can take them."""
    source = folder.parent / "untagged.png"
    Image.effect_mandelbrot((64, 64), (-2, -1.5, 1, 1.5), 50).convert("RGB").save(source)
    for kind, tags in WRITTEN.items():
        for suffix in "jpg", "png", "tif", "webp", "gif", "avif", *ENCODERS:
            target = folder / f"{kind}.{suffix}"
            if suffix in ENCODERS:
                command = [part.format(source=source, target=target) for part in ENCODERS[suffix]]
                subprocess.run(command, check=True, capture_output=True)
            else:
                Image.open(source).save(target)
        for raw in "nikon_d2h.nef", "panasonic_lx7.rw2", "no_preview.dng":
            shutil.copyfile(inputs.DATA / "more-formats" / raw, folder / f"{kind}-{raw}")
        targets = folder.glob(f"{kind}*")
        subprocess.run(["exiftool", "-m", "-overwrite_original", *tags, *targets], capture_output=True)


def exiftool(paths):
    """Each file's tags, by group and name."""
    command = ["exiftool", "-q", "-j", "-n", "-a", "-G", *paths]
    return json.loads(subprocess.run(command, capture_output=True).stdout, parse_float=str, parse_int=str)


def expected(tags):
    tags = {
        re.sub("^(PNG:Description)-.*", r"\1", name): value for name, value in tags.items()
    }  # Any language.

    def values(names):
        found = [tags[name] for name in names.split() if name in tags]
        found = [item for value in found for item in (value if isinstance(value, list) else [value])]
        return [value.strip() for value in found if value.strip()]

    def first(names):
        return next(iter(values(names)), "")

    times = values(
        "EXIF:DateTimeOriginal XMP:DateTimeOriginal XMP:DateCreated Composite:DateTimeCreated IPTC:DateCreated "
        "Composite:DateTimeOriginal MakerNotes:DateTimeOriginal APP1:DateTimeOriginal EXIF:CreateDate XMP:CreateDate"
    )
    times = [re.findall(r"\d+", re.split("[-+]", time)[0])[:6] for time in times if re.match("[12]", time)]
    times = [time for time in times if int(time[0]) <= datetime.now().year + 1]
    place = [first(f"Composite:GPS{axis} XMP:GPS{axis}") for axis in ("Latitude", "Longitude")]
    place = [round(float(angle or 0), 6) for angle in place]
    rating = first("XMP:Rating EXIF:Rating")
    return {
        "taken": datetime(*map(int, times[0])) if times else None,
        "camera": first("EXIF:Model XMP:Model MakerNotes:Model") or first("EXIF:Make XMP:Make"),
        "lens": first("EXIF:LensModel XMP:LensModel XMP:Lens MakerNotes:LensModel APP1:LensModel"),
        "place": place if any(place) else None,
        "caption": first("XMP:Description IPTC:Caption-Abstract EXIF:ImageDescription PNG:Description"),
        "keywords": {*values("XMP:Subject IPTC:Keywords"), *first("EXIF:XPKeywords").split(";")} - {""},
        "people": {
            *values("XMP:PersonInImage XMP:PersonInImageName XMP:RegionName XMP:RegionPersonDisplayName")
        },
        "rating": round(float(rating)) if rating else None,
    }


def found(path, tags, right):
    with open(path, "rb") as file:
        facts = read_facts(file, os.fsencode(path))
    # With -n, exiftool gives Nikon's lens as four numbers, and Panasonic's under another name.
    if not right["lens"] and (lens := tags.get("MakerNotes:Lens", "0").split())[0] != "0" and len(lens) == 4:
        low, high, wide, narrow = lens
        right["lens"] = re.sub(r"(?<![\d.])([\d.]+)-\1(?![\d.])", r"\1", f"{low}-{high}mm f/{wide}-{narrow}")
    has_model = right["camera"] and facts.camera.endswith(right["camera"])
    return facts._asdict() | {
        "taken": facts.taken and facts.taken.replace(microsecond=0),
        "camera": right["camera"] if has_model else facts.camera,
        "place": None if facts.latitude is None else [round(facts.latitude, 6), round(facts.longitude, 6)],
        "keywords": set(facts.keywords),
        "people": set(facts.people),
    }


def agreement(name, paths):
    """The target is for the values that either finds, since most files agree in knowing nothing."""
    counts, differences = Counter(), []
    for tags in exiftool(paths):
        right = expected(tags)
        ours = found(tags["SourceFile"], tags, right)
        for column, value in right.items():
            if value != ours[column]:
                differences.append(f"{tags['File:FileName']}: {column} is {ours[column]!r}, not {value!r}")
            if value != ours[column] or value or value == 0:
                counts[value == ours[column]] += 1
    share, overall = counts[True] / counts.total(), 1 - counts[False] / (len(paths) * len(right))
    row(
        f"{name} ({len(paths)})",
        f"{share:.1%} of {counts.total()} known values; {overall:.2%} of all",
        "99%" + missed(share < 0.99),
    )
    return differences


def microseconds(function, *arguments):
    """The CPU time of a call."""
    start = time.process_time()
    for _ in range(200):
        function(*arguments)
    return (time.process_time() - start) / 200 * 1e6


def cost(path):
    with open(path, "rb") as file:
        return min(microseconds(read_facts, file, os.fsencode(path)) for _ in range(3))


def main():
    header("Measure", "Result", "Target")
    real = [path for name in REAL for path in (inputs.DATA / name).rglob("*.*") if path.suffix != ".tsv"]
    differences = agreement("Agreement on real files", real)
    written = inputs.made("written-tags", written_files)
    differences += agreement("Agreement on files that exiftool tagged", sorted(written.iterdir()))

    bare = cost(inputs.DATA / "corel1k/0.jpg")
    row("A JPEG without metadata", f"{bare:.0f} µs", "20 µs" + missed(bare > 20))
    tagged = sorted((inputs.DATA / "tagged").iterdir())
    for name, has_xmp, target in ("EXIF", False, 100), ("XMP", True, None):
        costs = sorted(cost(path) for path in tagged if (b"xmpmeta" in path.read_bytes()) == has_xmp)
        median = costs[len(costs) // 2]
        row(
            f"A JPEG with {name}, median",
            f"{median:.0f} µs",
            f"{target} µs" + missed(median > target) if target else "",
        )
    row("Looking for sidecars in vain", f"{microseconds(sidecars_of, b'IMG_1.jpg', {b'a.xmp'}):.1f} µs", "")
    print("", *differences, sep="\n- ")


if __name__ == "__main__":
    main()
