"""Pictures with copies and look-alikes, and short ways to ask which are spare."""

import shutil
from pathlib import Path

import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont

import cbir

SAMPLES = Path(__file__).parents[1] / "sample_db" / "images"
CAMERA = {"Make": "Maker", "Model": "One", "DateTimeOriginal": "2020:01:02 03:04:05"}


def scene(number=100):
    """A photo that is off its JPEG grid, so that it stands for what a sensor saw."""
    image = Image.open(SAMPLES / f"{number}.jpg").convert("RGB")
    return image.crop((3, 3, image.width - 2, image.height - 2))


def invoice(total, ink="black"):
    page = Image.new("RGB", (600, 440), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(24)
    draw.text(
        (30, 30),
        "\n".join(f"Item {line}: as agreed in our letter of May" for line in range(9)),
        "black",
        font,
    )
    draw.text((380, 380), f"Total {total}", ink, font)
    return page


def scaled(image, scale, kernel=Image.Resampling.LANCZOS):
    return image.resize((round(image.width * scale), round(image.height * scale)), kernel)


def save(path, image, tags=None, **options):
    """Save a picture, or a file's picture, with these EXIF tags by name."""
    image = image if isinstance(image, Image.Image) else Image.open(image)
    exif = Image.Exif()
    for name, value in (tags or {}).items():
        table = exif.get_ifd(ExifTags.IFD.Exif) if name.endswith("Original") else exif
        table[ExifTags.Base[name]] = value
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **{"quality": 90} | options | ({"exif": exif} if tags else {}))
    return path


def copy(source, *targets):
    """Copy a file with its times."""
    for target in targets:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def tree(folder="."):
    """The bytes and the time of every file below a folder, without the index."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and "cbir.h5" not in path.name)
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def spare(*folders, **options):
    return sorted(path for group in indexed(*folders).duplicates(**options) for path in group.spare)


def indexed(*folders):
    cbir.build_index(folders or ".", "cbir.h5", jobs=1)
    return cbir.open_index("cbir.h5")


def groups(*folders, **options):
    """The paths of each group. By default, all after the first must be spare beside it."""
    found = indexed(*folders).duplicates(**options)
    if not options.get("similar") and "threshold" not in options:
        assert all(copy.keeper == group.paths[0] for group in found for copy in group.copies[1:])
        assert all(group.spare == group.paths[1:] for group in found)
    return [group.paths for group in found]


@pytest.fixture
def checks(monkeypatch):
    """A list that grows by one with each pixel check."""
    from cbir.copies import proof

    calls, compare = [], proof.compare
    monkeypatch.setattr(proof, "compare", lambda *paths: calls.append(1) or compare(*paths))
    return calls
