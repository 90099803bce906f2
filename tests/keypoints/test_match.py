"""`cbir match` and `Index.match`, on pictures whose right answers are known from how they were made."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from photo_kit import cli
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import cbir
from benchmarks import furniture, sightings
from cbir.descriptors.keypoints import KEYPOINTS
from cbir.images.selection import Selection
from cbir.keypoints import features, matcher, voting
from cbir.report.outlines import COLORS
from cbir.search.keypoint_term import KeypointTerm
from cbir.search.query import EncodedQuery, Part

SIZE = 300, 200
WIDE_PANEL = pytest.mark.xfail(
    reason="the model takes a shared panel of two fifths or more for a picture that is partly hidden",
    raises=AssertionError,
    strict=True,
)


def scene(seed, size=SIZE):
    """Overlapping shapes of many sizes, unlike those of any other seed."""
    rng, image = random.Random(seed), Image.new("RGB", size, "grey")
    for _ in range(size[0] * size[1] // 250):
        circle = rng.uniform(0, size[0]), rng.uniform(0, size[1]), 3 + 18 * rng.random() ** 2
        color = tuple(rng.choices(range(256), k=3))
        ImageDraw.Draw(image).regular_polygon(circle, rng.randint(3, 6), rng.uniform(0, 360), color)
    return image.filter(ImageFilter.GaussianBlur(0.6))


def haze(seed):
    """A picture so smooth that it has next to no keypoints."""
    coarse = np.random.default_rng(seed).integers(60, 200, (2, 3, 3), np.uint8)
    return Image.fromarray(coarse).resize(SIZE, Image.Resampling.BILINEAR)


def indexed(folder, pictures, descriptors="keypoints"):
    for name, picture in pictures.items():
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / "photos" / name)
    cbir.build_index(folder / "photos", folder / "cbir.h5", descriptors, jobs=1)
    return cbir.open_index(folder / "cbir.h5")


def names(hits):
    return [Path(hit.path).stem for hit in hits]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("match")
    pictures = {f"{seed}.png": scene(seed) for seed in range(4)}
    pictures |= {
        "more/large.png": scene(4).resize((1200, 800)),
        "more/part.png": scene(3).crop((0, 0, 200, 150)),
    }
    pictures |= {f"haze{seed}.png": haze(seed) for seed in range(3)}
    pictures |= {f"{color}.png": Image.new("RGB", SIZE, color) for color in ("red", "crimson")}
    indexed(folder, pictures, ["keypoints", "hsv166"])
    return folder


@pytest.fixture
def index(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CBIR_INDEX", str(home / "cbir.h5"))
    return cbir.open_index()


def test_a_fragment_is_placed_in_the_full_size_original(index):
    (hit,) = index.match(scene(4).crop((150, 50, 270, 140)))
    assert names([hit]) == ["large"]
    assert hit.box == pytest.approx((600, 200, 480, 360), abs=8)
    assert hit.query_box == (0, 0, 120, 90)
    assert not hit.mirrored


def captioned(image):
    ImageDraw.Draw(image).text((10, 70), "SOLD OUT", "white", ImageFont.load_default(56), stroke_width=2)
    return image


@pytest.mark.parametrize(
    ("edit", "mirrored"),
    [
        (lambda image: image.rotate(90, expand=True), False),
        (lambda image: image.rotate(35, Image.Resampling.BICUBIC, expand=True), False),
        (ImageOps.mirror, True),
        (lambda image: ImageOps.flip(image).rotate(60, Image.Resampling.BICUBIC, expand=True), True),
        (lambda image: image.convert("L"), False),
        (lambda image: image.point(lambda level: level // 8), False),
        (lambda image: furniture.snapshot(image, random.Random(0)), False),
        (captioned, False),
    ],
    ids=["upended", "turned", "mirrored", "flipped and turned", "grey", "dark", "perspective", "text"],
)
def test_survives_edits(index, edit, mirrored):
    (hit,) = index.match(edit(scene(1)))
    assert (names([hit]), hit.mirrored) == (["1"], mirrored)
    assert hit.box == pytest.approx((0, 0, *SIZE), abs=6)


def wall():
    image = Image.new("RGB", (600, 400), "white")
    image.paste(scene(0).resize((240, 160)), (20, 30))
    image.paste(ImageOps.mirror(scene(1)), (290, 10))
    image.paste(scene(2).resize((210, 140)), (100, 240))
    return image


def test_several_pictures_in_one_query(index):
    boxes = {Path(hit.path).stem: hit.query_box for hit in index.match(wall())}
    wanted = {"0": (20, 30, 240, 160), "1": (290, 10, 300, 200), "2": (100, 240, 210, 140)}
    assert boxes == {name: pytest.approx(box, abs=3) for name, box in wanted.items()}


def test_the_shared_area_ends_where_a_page_crops_the_picture(index):
    page = scene(99, (600, 400))
    page.paste(scene(0).crop((60, 0, 240, 200)), (200, 100))
    (hit,) = index.match(page)  # Each side is found to within one of the thumbnail's 32 pixels.
    assert hit.box == pytest.approx((60, 0, 180, 200), abs=19)
    assert hit.query_box == pytest.approx((200, 100, 180, 200), abs=19)


def test_a_region_in_percent_gives_boxes_in_the_whole_query(index, capsys):
    wall().save("wall.png")
    assert cli("match", "wall.png", "--region", "10%,55%,50%,45%", "-f", "jsonl") == 0
    (found,) = map(json.loads, capsys.readouterr().out.splitlines())
    assert (found["query"], found["rank"], Path(found["path"]).name) == ("wall.png", 1, "2.png")
    assert found["query_box"] == pytest.approx([100, 240, 210, 140], abs=3)
    assert found["box"] == [0, 0, *SIZE]
    assert found["matches"] > 20


def test_under_k_and_the_querys_own_file(index, home):
    own = home / "photos" / "3.png"
    assert names(index.match(own)) == ["part"]
    assert names(index.match(own, include_self=True)) == ["3", "part"]
    assert names(index.match(own, 1, include_self=True)) == ["3"]
    assert names(index.match(scene(3), under=home / "photos" / "more")) == ["part"]


def test_statuses(index, capsys):
    Path("asked").mkdir()
    scene(0).save("asked/known.png")
    scene(99).save("asked/new.png")
    assert cli("match", "asked/new.png", "-f", "jsonl") == 4
    assert json.loads(capsys.readouterr().out)["path"] is None
    assert cli("match", "asked", "-f", "paths") == 0
    out, err = capsys.readouterr()
    assert (Path(out.strip()).name, err) == ("0.png", f"no match for {Path('asked/new.png')}\n")
    assert cli("match", "absent.png", "asked/known.png") == 1
    assert "0.png" in capsys.readouterr().out
    assert cli("match", "asked/new.png", "--region", "0,0,900,10") == 2


def test_without_keypoints_the_error_gives_the_command(sample_index, samples, capsys):
    assert cli("match", samples / "0.jpg", "-i", sample_index) == 1
    assert f"cbir index -i {sample_index} -d keypoints" in capsys.readouterr().err


def test_a_plain_picture_is_found_by_a_whole_copy(index):
    haze(1).resize((150, 100)).save("small.jpg", quality=60)
    assert names(index.match("small.jpg")) == ["haze1"]
    assert names(index.match(haze(2).convert("L"))) == ["haze2"]
    (hit,) = index.match(ImageOps.mirror(haze(0)).rotate(90, expand=True))
    assert (names([hit]), hit.mirrored, hit.query_box, hit.box) == (
        ["haze0"],
        True,
        (0, 0, 200, 300),
        (0, 0, *SIZE),
    )
    assert names(index.match(Image.new("RGB", (150, 100), "red"))) == ["red"]


@pytest.mark.parametrize(
    "other",
    [
        haze(9),
        Image.new("RGB", SIZE, "red").convert("L"),
        *(Image.new("RGB", size, "red") for size in [(1, 1), (900, 2)]),
    ],
    ids=["haze", "grey", "one pixel", "a line"],
)
def test_other_plain_pictures_match_nothing(index, other):
    assert index.match(other) == []


def test_an_identical_file_is_found_whatever_it_shows(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (200, 300), np.uint8)
    pictures = {
        "blank.png": Image.new("RGB", SIZE, "white"),
        "pixel.png": Image.new("RGB", (1, 1), "red"),
        "line.png": scene(0).resize((900, 1)),
        "noise.png": Image.fromarray(noise),
    }
    index = indexed(tmp_path, pictures)
    monkeypatch.setattr(matcher.Matcher, "search", lambda *args, **options: (None, []))
    for name, picture in pictures.items():
        copy = Path(shutil.copy(tmp_path / "photos" / name, tmp_path))
        for query in copy, copy.read_bytes():
            (hit,) = index.match(query)
            assert (Path(hit.path).name, hit.box, hit.query_box) == (name, *[(0, 0, *picture.size)] * 2)
        assert index.match(copy.read_bytes() + b"\0") == index.match(tmp_path / "photos" / name) == []


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=[WIDE_PANEL] * (kind is furniture.template)) for kind in furniture.KINDS],
    ids=lambda kind: kind.__name__,
)
def test_shared_furniture_is_no_match(kind, samples, tmp_path):
    rng = random.Random(0)
    one, other = (kind(Image.open(samples / f"{number}.jpg"), rng) for number in (200, 500))
    index = indexed(tmp_path, {"one.bmp": one, "other.bmp": other})
    assert names(index.match(ImageOps.contain(one, (640, 640)))) == ["one"]


@pytest.mark.parametrize("kind", [furniture.stamp, furniture.greeting], ids=lambda kind: kind.__name__)
def test_words_across_the_middle_are_no_match_in_a_snapshot_either(kind, samples, tmp_path):
    rng = random.Random(0)
    pictures = {f"{n}.bmp": kind(Image.open(samples / f"{n}.jpg"), rng) for n in (100, 400, 600, 700)}
    index = indexed(tmp_path, pictures)
    for name, picture in pictures.items():
        assert names(index.match(furniture.snapshot(picture, rng))) == [Path(name).stem]


def test_a_card_is_found_from_square_on_in_uneven_light(tmp_path):
    rng = random.Random(0)
    cards = [sightings.card(None, rng) for _ in range(3)]
    index = indexed(tmp_path, {f"{number}.png": card for number, card in enumerate(cards)})
    for number, card in enumerate(cards):
        table = sightings.hung(Image.new("RGB", (500, 375), "brown"), card, 0.9)
        assert names(index.match(sightings.shot(table, rng))) == [str(number)]


def test_blank_margins_do_not_count_against_a_cover_on_a_cluttered_table(tmp_path):
    cover = scene(0).resize((240, 160))
    catalogue = ImageOps.expand(cover, (70, 40), "white")
    table = sightings.hung(scene(1, (400, 280)), cover, 0.6)
    index = indexed(tmp_path, {"catalogue.png": catalogue, "table.png": table})
    for query in catalogue, table:
        assert sorted(names(index.match(query))) == ["catalogue", "table"]


@WIDE_PANEL
def test_a_blank_side_is_no_margin_so_a_shared_panel_beside_it_is_no_match(tmp_path):
    blank, other = Image.new("RGB", SIZE, "white"), scene(1)
    for picture in blank, other:
        picture.paste(scene(0, (120, 200)), (180, 0))
    index = indexed(tmp_path, {"blank.png": blank, "other.png": other})
    assert [names(index.match(picture)) for picture in (blank, other)] == [["blank"], ["other"]]


def test_match_each_goes_on_past_an_unreadable_image(index):
    found, error, nothing = index.match_each([scene(1), "absent.png", scene(99)])
    assert (names(found), type(error), nothing) == (["1"], cbir.ImageError, [])


def test_the_drive_may_be_unplugged_but_a_deleted_file_is_left_out(tmp_path):
    index = indexed(tmp_path, {"a.png": scene(0), "b.png": scene(0)})
    (tmp_path / "photos" / "b.png").unlink()
    assert [(Path(hit.path).stem, hit.status) for hit in index.match(scene(0))] == [("a", "current")]
    shutil.rmtree(tmp_path / "photos")
    assert [hit.status for hit in index.match(scene(0))] == ["out of reach"] * 2


def test_every_copy_is_found_however_many(tmp_path, monkeypatch):
    monkeypatch.setattr(matcher, "_SHORTLIST", 2)
    monkeypatch.setattr(voting, "ROWS_AT_ONCE", 4)
    index = indexed(tmp_path, {f"{cut}.png": scene(0).crop((cut, 0, 200, 130)) for cut in range(9)})
    assert sorted(names(index.match(scene(0)))) == list("012345678")


def test_a_limit_ends_the_search_and_rows_that_are_not_kept_do_not_use_it_up(tmp_path, monkeypatch):
    monkeypatch.setattr(matcher, "_SHORTLIST", 2)
    index = indexed(tmp_path, {f"{cut}.png": scene(0).crop((cut, 0, 200, 130)) for cut in range(9)})
    term = KeypointTerm(index.collection)
    query = features.of_selection(Selection(scene(0), None, None))

    def search(**options):
        judged = []
        hits = term.matcher.search(query, is_match=lambda each: not judged.append(each.row), **options)[1]
        return [hit.row for hit in hits], judged

    everything, order = search()
    assert sorted(everything) == sorted(order) == list(range(9))
    (hit,), judged = search(limit=1)
    assert (hit in order[:2], judged) == (True, order[:2])
    (hit,), judged = search(limit=1, keep=lambda row: row not in order[:3])
    assert (hit, judged) == (order[3], order[:4])


def test_a_limit_holds_for_plain_copies(tmp_path):
    term = KeypointTerm(indexed(tmp_path, {f"{number}.png": haze(0) for number in range(4)}).collection)
    hits = term.matcher.search(
        features.of_selection(Selection(haze(0), None, None)), limit=2, keep=lambda row: row != 0
    )[1]
    assert [hit.row for hit in hits] == [1, 2]


def strip(is_tall):
    """Sixteen panels, and the box of each."""
    boxes = [(0, 200 * at, *SIZE) if is_tall else (300 * at, 0, *SIZE) for at in range(16)]
    image = Image.new("RGB", (300, 3200) if is_tall else (4800, 200))
    for seed, box in enumerate(boxes):
        image.paste(scene(seed), box[:2])
    return image, boxes


@pytest.mark.parametrize("is_tall", [True, False])
def test_the_panels_of_a_strip_are_found_in_their_places(is_tall, tmp_path):
    image, boxes = strip(is_tall)
    index = indexed(tmp_path, {"strip.png": image})
    assert len(KeypointTerm(index.collection).stored([0])[0].vectors) > KEYPOINTS
    found = [(hit.box, box) for seed, box in enumerate(boxes) for hit in index.match(scene(seed))]
    assert all(seen == pytest.approx(box, abs=25) for seen, box in found)
    assert len(found) >= 15  # A panel has only two lines of the thumbnail to be verified by.
    assert index.match(scene(99)) == []


@pytest.mark.parametrize("is_tall", [True, False])
def test_a_strip_finds_its_panels(is_tall, index):
    term = KeypointTerm(index.collection)
    hits = term.matcher.search(features.of_selection(Selection(strip(is_tall)[0], None, None)))[1]
    assert sorted(Path(index.paths[hit.row]).stem for hit in hits) == ["0", "1", "2", "3", "large", "part"]


def test_a_picture_with_too_few_votes_gets_a_second_chance(index, monkeypatch):
    vote = voting.vote
    monkeypatch.setattr(
        voting, "vote", lambda *given: (v.take(v.weights.argsort()[-1:]) for v in vote(*given))
    )
    assert names(index.match(scene(1))) == ["1"]
    monkeypatch.setattr(matcher, "_SECOND_CHANCES", 0)
    assert index.match(scene(1)) == []


def test_several_indexes_are_searched_as_one(home, tmp_path):
    indexed(tmp_path, {"far.png": scene(2), "mist.png": haze(7)}, ["keypoints", "hsv166"])
    both = cbir.open_index([home / "cbir.h5", tmp_path / "cbir.h5", tmp_path / "cbir.h5"])
    assert sorted(names(both.match(scene(2)))) == ["2", "far"]
    assert names(both.match(haze(7))) == ["mist"]


def test_merged_shards_give_the_same_matches(index, home):
    for shard in "1/2", "2/2":
        assert (
            cli("index", home / "photos", "-i", f"{shard[0]}.h5", "-d", "keypoints", "--shard", shard, "-j1")
            == 0
        )
    cbir.merge_indexes(["1.h5", "2.h5"], "merged.h5")
    for query in wall(), haze(1):
        assert cbir.open_index("merged.h5").match(query) == index.match(query) != []


def test_stored_features_pair_a_picture_with_its_part(index):
    term = KeypointTerm(index.collection)
    found = [term.matcher.search(query)[1] for query in term.stored(range(len(index)))]
    stems = [Path(path).stem for path in index.paths]
    pairs = [[stems[row], stems[hit.row]] for row, hits in enumerate(found) for hit in hits if hit.row != row]
    assert sorted(pairs) == [["3", "part"], ["part", "3"]]


def test_as_a_term_it_puts_verified_hits_first(index):
    grey = scene(2).convert("L").crop((50, 40, 200, 160))
    first, second, *_ = index.search(grey, "hsv166+keypoints")
    assert (names([first]), first.matches > 20, second.matches) == (["2"], True, 0)
    assert index.search(grey)[0] == first


def test_pictures_without_keypoints_do_not_change_what_votes_are_worth(tmp_path):
    """The query's corner is in one picture, which stands out by its votes but is no match."""
    query, pictures = scene(0), {f"{seed}.png": scene(seed) for seed in range(1, 13)}
    pictures["1.png"].paste(query.crop((0, 0, 90, 70)))
    blanks = {f"blank{level}.png": Image.new("L", SIZE, level) for level in range(20)}

    def worths(folder, pictures):
        term = KeypointTerm(indexed(tmp_path / folder, pictures).collection)
        return term.applied_to(EncodedQuery({}, np.ones(1), [], {}, [Part(query)]), None).votes

    alone, among_blanks = worths("alone", pictures), worths("more", pictures | blanks)
    assert np.flatnonzero(alone).tolist() == [0]
    assert among_blanks == pytest.approx([*alone, *[0] * len(blanks)])


def test_labelling_by_keypoints_alone_is_sure_only_of_verified_hits(tmp_path):
    pictures = {
        f"{seed}-{cut}.png": scene(seed).crop((cut, 0, 250, 200)) for seed in (0, 1) for cut in (0, 20, 40)
    }
    index = indexed(tmp_path, pictures | {f"other{seed}.png": scene(seed) for seed in range(2, 12)})
    examples = {path: Path(path).name[0] for path in index.paths if path.endswith(("-0.png", "-20.png"))}
    sure = [each for each in index.label(examples, "keypoints", min_confidence=0.5) if each.label is not None]
    assert {Path(each.path).name: each.label for each in sure} == {name: name[0] for name in pictures}


def test_reports_outline_the_shared_area(index, capsys):
    scene(0).crop((150, 50, 270, 140)).save("<b>.png")
    assert cli("match", "<b>.png", "--sheet", "sheet.png", "--html", "page.html", "--show") == 0
    assert "points" in capsys.readouterr().out
    page = Path("page.html").read_text()
    assert (page.count("<img"), "&lt;b&gt;.png" in page, "<b>" in page) == (2, True, False)
    # The hit is drawn at 192 × 128, so at 0.64 of its size.
    hit = np.asarray(Image.open("sheet.png").crop((240, 24, 432, 152)), int)
    is_outline = abs(hit - Image.new("RGB", (1, 1), COLORS[0]).getpixel((0, 0))).max(axis=2) < 70
    assert is_outline[31:34, 100:170].any(axis=0).all()
    assert is_outline[35:86, 171:175].any(axis=1).all()
    original = np.asarray(scene(0).resize((192, 128)), int)
    assert hit[:, :90].mean() < 0.6 * original[:, :90].mean()
    assert hit[36:86, 100:168].mean() == pytest.approx(original[36:86, 100:168].mean(), abs=3)
