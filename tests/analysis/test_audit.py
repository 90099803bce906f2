"""`audit`: planted leaks, copies, wrong labels, outliers and spoilt files."""

import io
import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

import cbir
from cbir.analysis.alignment import COARSE, best_windows, layouts
from cbir.analysis.quality import flaw
from cbir.analysis.splits import NONE, TEST, TRAIN, VALIDATION, split_named
from cbir.cli import run

EDITS = {
    "resized": lambda image: image.resize((image.width * 2 // 3, image.height * 2 // 3)),
    "squeezed": lambda image: image.resize((128, 128)),
    "mirrored": ImageOps.mirror,
    "flipped": ImageOps.flip,
    "turned": lambda image: image.rotate(90, expand=True),
    "relit": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "cropped": lambda image: image.crop((image.width // 4, 0, image.width, image.height * 4 // 5)),
    "bordered": lambda image: ImageOps.expand(image, 8, "white"),
}
FLAWS = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(4)),
    "dark": lambda image: image.point(lambda value: value // 6),
    "bright": lambda image: image.point(lambda value: 190 + value // 4),
    "blank": lambda image: Image.new("RGB", image.size, "teal"),
    "tiny": lambda image: image.resize((18, 12)),
}


def scene(seed):
    """Overlapping boxes of any size. All scenes are of one kind, so their vectors are near each other."""
    random, image = np.random.default_rng(seed), Image.new("RGB", (192, 128), "gray")
    for size in np.geomspace(70, 4, 150):
        corner = random.uniform(-10, image.size)
        box = [*corner, *corner + size * random.uniform(0.5, 1.5, 2)]
        ImageDraw.Draw(image).rectangle(box, tuple(random.integers(20, 220, 3)))
    return image


@pytest.fixture(scope="module")
def spoilt(tmp_path_factory):
    """Scenes in `train/CLASS` and `test/CLASS`, with each fault planted; and the source of each leak."""
    top, sources = tmp_path_factory.mktemp("spoilt"), {}
    for split, label in product(["train", "test"], "12"):
        (top / split / label).mkdir(parents=True)
        for name in (f"{label}{int(split == 'test')}{number}" for number in range(10)):
            scene(int(name)).save(top / split / label / f"{name}.jpg", quality=90)
    train, test = (sorted(top.glob(f"{split}/*/*.jpg")) for split in ("train", "test"))
    for (name, edit), photo in zip(EDITS.items(), train[::2], strict=False):
        edit(Image.open(photo)).save(top / "test" / photo.parent.name / f"{name}.jpg", quality=70)
        sources[f"{name}.jpg"] = photo.name
    for (name, spoil), photo in zip(FLAWS.items(), test, strict=False):
        spoil(Image.open(photo)).save(photo.with_name(f"{name}.png"))
        photo.unlink()
    shutil.copy(top / "train/1/101.jpg", top / "train/2/twin.jpg")
    (top / "train/1/broken.jpg").write_bytes(train[0].read_bytes()[:900])
    cbir.build_index(top, top / "cbir.h5", ["blend"])
    return top, sources


def of_kind(audit, kind):
    return {Path(each.path).name: each.other and Path(each.other).name for each in audit if each.kind == kind}


def test_every_planted_fault_is_found_and_nothing_else_is_a_leak(spoilt):
    top, sources = spoilt
    audit = cbir.open_index(top / "cbir.h5").audit("folders")
    assert of_kind(audit, "leak") == sources
    assert of_kind(audit, "copy") == of_kind(audit, "conflict") == {"twin.jpg": "101.jpg"}
    for kind in FLAWS:
        assert list(of_kind(audit, kind)) == [f"{kind}.png"]
    assert list(of_kind(audit, "unreadable")) == ["broken.jpg"]
    assert audit[0].kind == "leak" and all(0 <= each.score <= 1 for each in audit)


def test_the_given_folders_decide_which_is_the_test_picture(spoilt):
    top, sources = spoilt
    index = cbir.open_index(top / "cbir.h5")
    assert of_kind(index.audit(test=top / "train"), "leak") == {old: new for new, old in sources.items()}
    only_test = index.audit(under=top / "test")
    assert not only_test.has_split and {each.kind for each in only_test} >= {*FLAWS}
    assert not of_kind(only_test, "unreadable") and of_kind(index.audit(under=top / "train"), "unreadable")


def test_two_indexes_and_columns_give_the_same_leaks(spoilt, tmp_path):
    top, sources = spoilt
    for split in "train", "test":
        cbir.build_index(top / split, tmp_path / f"{split}.h5", ["blend"])
    both = cbir.open_index([tmp_path / "train.h5", tmp_path / "test.h5"])
    assert of_kind(both.audit(), "leak") == sources

    lines = [f"{path},{'b' if '/test/' in path else 'a'},c{Path(path).parent.name}" for path in both.paths]
    (tmp_path / "t.csv").write_text("\n".join(["path,part,class", *lines]))
    index = str(shutil.copy(top / "cbir.h5", tmp_path))
    assert run(["annotate", str(tmp_path / "t.csv"), "-i", index]) == 0
    audit = cbir.open_index(index).audit("class", split="part", test="b")
    assert of_kind(audit, "leak") == sources and list(of_kind(audit, "conflict")) == ["twin.jpg"]
    assert not of_kind(cbir.open_index(index).audit("class", where="class=c1"), "conflict")


@pytest.mark.parametrize(
    ("title", "values", "options"),
    [
        ("split", ("Train", "Test"), {}),
        ("split", ("train", "holdout"), {"split": "split", "test": "holdout"}),
        ("is_valid", ("False", "True"), {"split": "is_valid", "test": "True"}),
    ],
)
def test_a_table_may_name_unreadable_files_and_any_split(spoilt, tmp_path, title, values, options):
    top, sources = spoilt
    lines = [f"{path},c{path.parent.name},{values[path.parts[-3] == 'test']}" for path in top.glob("*/*/*")]
    (table := tmp_path / "t.csv").write_text("\n".join([f"path,label,{title}", *lines]))
    index = cbir.open_index(top / "cbir.h5")
    audit = index.audit(table, **options)
    assert of_kind(audit, "leak") == sources and list(of_kind(audit, "conflict")) == ["twin.jpg"]
    assert list(of_kind(audit, "unreadable")) == ["broken.jpg"]
    table.write_text(table.read_text().replace("broken.jpg", "absent.jpg"))
    with pytest.raises(cbir.CbirError, match=r"absent\.jpg' is not in the index"):
        index.audit(table, **options)


def test_a_skipped_file_is_a_finding_and_no_warning(spoilt, caplog):
    index = cbir.open_index(spoilt[0] / "cbir.h5")
    assert of_kind(index.audit("folders"), "unreadable") and "skipped" not in caplog.text
    index.label("folders")
    assert "1 skipped file" in caplog.text


def test_the_command(spoilt, tmp_path, capsys):
    top, sources = spoilt
    command = ["audit", "-i", str(top / "cbir.h5")]
    assert run([*command, "-f", "jsonl", "--fail-on", "leak,tiny", "--html", str(tmp_path / "a.html")]) == 3
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert list(first)[:5] == ["kind", "path", "other", "suggestion", "score"]
    assert all(name in (tmp_path / "a.html").read_text() for name in [*sources, "broken.jpg"])
    assert run([*command, "--under", str(top / "train"), "--fail-on", "tiny"]) == 0
    # A gate that could never close is an error.
    for wrong in (
        ["--fail-on", "leaks"],
        ["--fail-on", "mislabel"],
        ["--fail-on", "any", "--where", "width>9999"],
        ["--fail-on", "leak", "--under", top / "test"],
        ["--fail-on", "unreadable", "--where", "width>1"],
    ):
        assert run([*command, *map(str, wrong)]) == 2


def test_a_deleted_file_is_left_out_and_a_spoilt_one_is_unreadable(samples, tmp_path):
    for name, source in ("a", 100), ("b", 100), ("c", 100), ("d", 200):
        shutil.copy(samples / f"{source}.jpg", tmp_path / f"{name}.jpg")
    cbir.build_index(tmp_path, tmp_path / "i.h5", ["blend"])
    (tmp_path / "b.jpg").unlink()
    (tmp_path / "d.jpg").write_text("no picture")
    audit = cbir.open_index(tmp_path / "i.h5").audit()
    assert [(each.kind, Path(each.path).name) for each in audit] == [
        ("unreadable", "d.jpg"),
        ("copy", "c.jpg"),
    ]


def vectors(tmp_path, classes, size, strays=0):
    """An index of names in tight classes, and then of some that are like no other; and the names."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(classes + strays, 256))
    points = centres[[*np.arange(classes).repeat(size), *range(classes, classes + strays)]]
    points = points + random.normal(0, 0.5, points.shape)
    points[1] = points[0] + 1e-3
    names = [f"{row:04}" for row in range(len(points))]
    cbir.write_index(tmp_path / "i.h5", names, {"points": points.astype(np.float32)})
    return cbir.open_index(tmp_path / "i.h5"), names


@pytest.mark.parametrize(("classes", "size"), [(6, 40), (60, 4)])
def test_wrong_labels_and_outliers_in_large_and_small_classes(tmp_path, classes, size):
    index, names = vectors(tmp_path, classes, size, strays=3)
    labels = {name: f"c{row // size}" for row, name in enumerate(names)}
    labels |= dict(zip(names[-3:], ["c1", "c2", "c3"], strict=True))
    truth = {name: labels[name] for name in names[50:240:47]}
    assert not of_kind(index.audit(labels, "points/cosine"), "mislabel")
    audit = index.audit(labels | dict.fromkeys(truth, "c0") | {names[50]: "typo"}, "points/cosine")
    assert {each.path: each.suggestion for each in audit if each.kind == "mislabel"} == truth
    assert sorted(of_kind(audit, "outlier")) == names[-3:]
    assert of_kind(audit, "copy") == {"0001": "0000"}


def test_outliers_need_no_labels_and_some_labels_will_do(tmp_path):
    index, names = vectors(tmp_path, 6, 40, strays=3)
    assert sorted(of_kind(index.audit(method="points/l2"), "outlier")) == names[-3:]
    labels = {name: f"c{row // 40}" for row, name in enumerate(names[:240]) if row % 3} | {"0100": "c0"}
    audit = index.audit(labels, "points/l2")
    assert list(of_kind(audit, "mislabel")) == ["0100"] and sorted(of_kind(audit, "outlier")) == names[-3:]


def test_a_loose_class_hides_no_outlier_of_a_tight_one_and_has_none_of_its_own(tmp_path):
    random = np.random.default_rng(0)
    noise = np.repeat([0.3, 0.3, 0.3, 1.6, 1.6, 1.6], 40)[:, None] * random.uniform(0.8, 1.2, (240, 1))
    points = random.normal(size=(6, 256)).repeat(40, axis=0) + noise * random.normal(size=(240, 256))
    points[5] = random.normal(size=256)
    names = [f"{row:04}" for row in range(240)]
    cbir.write_index(tmp_path / "i.h5", names, {"points": points.astype(np.float32)})
    labels = {name: f"c{row // 40}" for row, name in enumerate(names)}
    assert list(of_kind(cbir.open_index(tmp_path / "i.h5").audit(labels, "points/cosine"), "outlier")) == [
        "0005"
    ]


@pytest.mark.parametrize("is_labelled", [True, False])
def test_a_collection_of_one_kind_has_only_the_stranger_as_an_outlier(tmp_path, is_labelled):
    for seed in range(30):
        scene(seed).save(tmp_path / f"{seed}.png")
    stripes = np.zeros((128, 192, 3), np.uint8)
    stripes[:, np.arange(192) % 6 < 3] = 40, 220, 40
    Image.fromarray(stripes).save(tmp_path / "stranger.png")
    cbir.build_index(tmp_path, tmp_path / "i.h5", ["blend"])
    index = cbir.open_index(tmp_path / "i.h5")
    audit = index.audit(dict.fromkeys(index.paths, "boxes") if is_labelled else None)
    assert list(of_kind(audit, "outlier")) == ["stranger.png"]


def test_a_gate_on_flaws_needs_files(tmp_path):
    vectors(tmp_path, 3, 10)
    command = ["audit", "-i", str(tmp_path / "i.h5"), "--fail-on"]
    assert run([*command, "blurred"]) == 2 and run([*command, "copy"]) == 3


def test_a_split_from_the_labels_file(tmp_path):
    index, names = vectors(tmp_path, 3, 10)
    lines = [
        f"{name},c{row // 10},{'train' if row % 3 else 'test'},{row % 3}" for row, name in enumerate(names)
    ]
    (table := tmp_path / "labels.csv").write_text("\n".join(["path,label,split,fold", *lines]))
    assert of_kind(index.audit(table), "leak") == {"0000": "0001"}
    assert of_kind(index.audit(table, split="fold", test="1"), "leak") == {"0001": "0000"}
    with pytest.raises(cbir.UsageError, match="holds 0, 1, 2"):
        index.audit(table, split="fold")


@pytest.mark.parametrize(
    ("title", "values", "options"),
    [("split", ("test", "train"), {}), ("fold", (5, 1), {"split": "fold", "test": 5})],
)
def test_a_table_of_only_the_split_gives_no_labels(tmp_path, title, values, options):
    index, names = vectors(tmp_path, 3, 10)
    lines = [f"{name},{values[row % 3 > 0]}" for row, name in enumerate(names)]
    (table := tmp_path / "split.csv").write_text("\n".join([f"path,{title}", *lines]))
    audit = index.audit(table, **options)
    assert of_kind(audit, "leak") == {"0000": "0001"}
    assert not (audit.has_labels or of_kind(audit, "conflict") or of_kind(audit, "mislabel"))
    assert index.audit(table, label_column=title, **options).has_labels
    with pytest.raises(cbir.UsageError, match="give that with -g"):
        index.audit(label_column=title)


def test_pictures_outside_the_split_are_counted(tmp_path):
    index, names = vectors(tmp_path, 3, 10)
    lines = [f"{name},{row % 3}" for row, name in enumerate(names)]
    (table := tmp_path / "split.csv").write_text("\n".join(["path,fold", *lines]))
    audit = index.audit(table, split="fold", train=[1], test=[2])
    assert "leaks were not looked for in 10 pictures outside the split" in audit.unchecked
    assert index.audit(table, split="fold", test=2).unsplit == index.audit().unsplit == 0


@pytest.mark.parametrize("count", [0, 1, 2, 30])
def test_few_or_equal_pictures(tmp_path, count):
    cbir.write_index(tmp_path / "i.h5", [f"{row:02}" for row in range(30)], {"points": np.ones((30, 4))})
    audit = cbir.open_index(tmp_path / "i.h5").audit(among=np.arange(30) < count)
    assert [each.kind for each in audit] == ["copy"] * (count - 1)


def test_the_names_of_splits():
    names = ["Training", "val2017", "seg_test", "test_images", "trains", "contest"]
    assert list(map(split_named, names)) == [TRAIN, VALIDATION, TEST, TEST, NONE, NONE]


def test_a_window_has_the_layout_of_that_crop(samples):
    grey = Image.open(samples / "200.jpg").convert("L")
    part = grey.crop((grey.width // 2, 0, grey.width, grey.height // 2))
    images = grey, part, ImageOps.flip(part), Image.open(samples / "100.jpg").convert("L")
    whole, *parts = (np.asarray(each.resize((COARSE, COARSE), Image.Resampling.BOX)) for each in images)
    fits, _ = best_windows(whole, layouts(np.array(parts)))
    assert fits[0] == pytest.approx(fits[1], abs=1e-3) and fits[0] > 0.85 > 0.75 > fits[2]


def test_a_drawing_in_bright_colours_is_not_overexposed_and_a_burnt_photo_is(samples):
    drawing = Image.new("RGB", (200, 150), (255, 250, 200))
    ImageDraw.Draw(drawing).ellipse((40, 30, 160, 120), (255, 90, 120), "black", 5)
    burnt = ImageEnhance.Brightness(Image.open(samples / "100.jpg")).enhance(3)
    flaws = [flaw(np.asarray(each), np.asarray(each.convert("L"))) for each in (drawing, burnt)]
    assert flaws[0] is None and flaws[1][0] == "bright"


@pytest.mark.parametrize("number", [300, 800, 900])
def test_compression_does_not_hide_overexposure(samples, number):
    photo = Image.open(samples / f"{number}.jpg")
    ImageEnhance.Brightness(photo).enhance(3).save(file := io.BytesIO(), "JPEG", quality=75)
    flaws = [flaw(np.asarray(each), np.asarray(each.convert("L"))) for each in (photo, Image.open(file))]
    assert flaws[0] is None and flaws[1][0] == "bright"
