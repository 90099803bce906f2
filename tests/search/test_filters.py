import math
import operator
import random
import unicodedata
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from column_kit import holiday, index_with

import cbir

COUNT = 400
OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """An index of random values, a fifth of them unknown, and those values."""
    rng = random.Random(1)

    def column(make):
        return [make() if rng.random() < 0.8 else None for _ in range(COUNT)]

    latitudes = column(lambda: math.degrees(math.asin(rng.uniform(-1, 1))))
    values = {
        "taken": column(
            lambda: (
                datetime(1968, 1, 1) + timedelta(hours=12 * rng.randrange(3000), seconds=-rng.randrange(2))
            )
        ),
        "camera": column(lambda: rng.choice(["Canon EOS", "canon", "NIKON", "Straße"])),
        "keywords": column(lambda: rng.sample(["sea", "red sea", "seal", "sun"], 2)),
        "price": column(lambda: rng.randrange(-4, 8) / 2),
        "latitude": latitudes,
        "longitude": [None if each is None else rng.uniform(-180, 180) for each in latitudes],
    }
    names = [f"n{row:03}" for row in range(COUNT)]
    return index_with(tmp_path_factory.mktemp("table") / "i.h5", names, {"price": "number"}, **values), values


def passing(values, test):
    return [row for row, value in enumerate(values) if value is not None and test(value)]


@pytest.mark.parametrize("sign", OPERATORS)
def test_numbers_and_periods_compare_as_python_does(table, sign):
    (index, values), compare = table, OPERATORS[sign]
    for number in -1, 0, 1.5:
        expected = passing(values["price"], lambda price: compare(price, number))  # noqa: B023
        assert index.rows(where=f"Price {sign} {number}").tolist() == expected
    stamp = next(filter(None, values["taken"])).isoformat()
    for period in "1969", "1970-02", *(stamp[:length] for length in (10, 13, 16, 19)):
        expected = passing(values["taken"], lambda time: compare(time.isoformat()[: len(period)], period))  # noqa: B023
        assert expected
        assert index.rows(where=f"taken{sign}{period}").tolist() == expected


@pytest.mark.parametrize(
    ("where", "column", "test"),
    [
        ("camera=canon", "camera", lambda text: text == "canon"),
        ("camera = 'Canon EOS'", "camera", lambda text: text == "Canon EOS"),
        ("camera!=canon", "camera", lambda text: text != "canon"),
        ("camera~NON", "camera", lambda text: "non" in text),
        ("camera~STRASSE", "camera", lambda text: text == "Straße"),
        ("camera!=", "camera", bool),
        ("keywords=sea", "keywords", lambda items: "sea" in items),
        ("keywords!=sea", "keywords", lambda items: "sea" not in items),
        ("keywords~d s", "keywords", lambda items: "red sea" in items),
    ],
)
def test_texts_and_lists(table, where, column, test):
    index, values = table
    assert index.rows(where=where).tolist() == passing(values[column], test)


@pytest.mark.parametrize(
    ("taken", "first", "last"),
    [
        (1969, "1969", "1969-12-32"),
        ("1969-6..1970-02", "1969-06", "1970-02-32"),
        ("..1969", "0", "1970"),
        ("1971..", "1971", "9"),
    ],
)
def test_taken_includes_both_ends(table, taken, first, last):
    index, values = table
    assert index.rows(taken=taken).tolist() == passing(
        values["taken"], lambda time: first <= time.isoformat() < last
    )


@pytest.mark.parametrize("centre", [(0, 180), (-20, -179), (90, 0), (-75, 30), (43.5, 16.4)])
def test_near_agrees_with_the_angle_between_vectors(table, centre):
    index, values = table

    def unit(north, east):
        north, east = math.radians(north), math.radians(east)
        return np.array([math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north)])

    places = [
        None if n is None else (n, e) for n, e in zip(values["latitude"], values["longitude"], strict=True)
    ]
    for km in 2500, 12_000, 30_000:
        expected = passing(places, lambda place: 6371.0088 * math.acos(unit(*place) @ unit(*centre)) <= km)  # noqa: B023
        assert expected
        assert index.rows(near=(*centre, f"{km}km")).tolist() == expected


def test_a_search_gives_the_nearest_of_those_that_pass(table):
    index, values = table
    rows = sorted({*passing(values["price"], lambda price: price < 0)} & {*passing(values["camera"], bool)})
    vectors, query = index.vectors("v"), np.full(4, 0.5)
    expected = sorted(rows, key=lambda row: np.linalg.norm(vectors[row] - query))[:10]
    assert [hit.row for hit in index.search(query, where=["price<0", "camera!="])] == expected


def test_the_notice_counts_those_left_out_only_for_an_unknown_value(table, caplog):
    index, values = table
    pairs = list(zip(values["price"], values["taken"], strict=True))
    count = sum((p is None or p < 0) and (t is None or t.year == 1969) and None in (p, t) for p, t in pairs)
    index.rows(where="price<0", taken="1969")
    assert caplog.messages == [f"left out {count} pictures whose price or capture time is unknown"]
    caplog.clear()
    index.rows(where=["price<0", "price!="])
    assert not caplog.messages


@pytest.mark.parametrize(
    "where",
    [
        "prize<3",
        "price<cheap",
        "price=nan",
        "price~3",
        "camera<3",
        "taken>June",
        "taken=2015-02-30",
        "price",
        "price<",
    ],
)
def test_a_wrong_column_or_value_lists_the_columns(table, where):
    with pytest.raises(cbir.UsageError, match=r"taken \(date\).*price \(number\)"):
        table[0].rows(where=where)


@pytest.mark.parametrize(
    "filters",
    [
        {"taken": ".."},
        {"taken": "2016..2015"},
        {"near": "1,2,3"},
        {"near": "91,0,1km"},
        {"tag": "?"},
        {"among": [1, 2]},
    ],
)
def test_other_wrong_filters(table, filters):
    with pytest.raises(cbir.UsageError):
        table[0].rows(**filters)


@pytest.mark.parametrize(
    ("where", "notices"),
    [
        ("camera=NIKON", []),
        (
            "camera=nikon",
            ["no picture has 'nikon' in the column camera; = is exact, and ~ would find 'NIKON'"],
        ),
        (
            "keywords!=red",
            ["no picture has 'red' in the column keywords; = is exact, and ~ would find 'red sea'"],
        ),
        ("camera=NIKON and price<1", ["no picture has 'NIKON and price<1' in the column camera"]),
    ],
)
def test_a_text_that_no_picture_has_is_pointed_out(table, caplog, where, notices):
    table[0].mask(where=where)
    assert caplog.messages[:-1] == notices


def test_several_times_must_overlap(table):
    index = table[0]
    assert np.array_equal(index.mask(taken=["1969..", "..1970"]), index.mask(taken="1969..1970"))
    for wrong in ("1969", "1970"), "1969-1970":
        with pytest.raises(cbir.UsageError, match=r"FROM\.\.TO"):
            index.mask(taken=wrong)


def test_sorting_puts_unknown_values_last(table):
    index, values = table
    cameras, prices = values["camera"], values["price"]
    expected = sorted(
        range(COUNT),
        key=lambda row: (
            not cameras[row],
            (cameras[row] or "").casefold(),
            prices[row] is None,
            -(prices[row] or 0),
        ),
    )
    assert index.rows(sort="camera,-price").tolist() == expected
    times = [record["taken"] for record in index.list(sort="-taken", columns="taken")]
    assert times == sorted(
        (time and time.isoformat() for time in values["taken"]), key=lambda t: t or "", reverse=True
    )


CAPTIONS = [
    "Zoë’s CAFÉ—Ørsted",
    unicodedata.normalize("NFD", "Café in 서울"),
    "cafeteria, Straße 12",
    "東京タワーat night🎂",
    "Ёлка в Москве",
    "İSTANBUL 2012",
]


@pytest.mark.parametrize(
    ("tag", "rows"),
    [
        ("cafe", [0, 1]),
        ("ZOE café orsted", [0]),
        ("zo", []),
        ("strasse 12", [2]),
        ("서울", [1]),
        ("東京", [3]),
        ("京東", []),
        ("at 🎂", [3]),
        ("елка МОСКВЕ", [4]),
        ("москв", []),
        ("istanbul", [5]),
        ("n", [0, 1, 2, 3, 4, 5]),
        ("name", []),
        ("x" * 500, []),
    ],
)
def test_tags_are_whole_words_in_any_case_and_without_accents(tmp_path, tag, rows):
    index = index_with(tmp_path / "i.h5", [f"n{row}" for row in range(6)], caption=CAPTIONS)
    assert index.rows(tag=tag).tolist() == rows


@pytest.fixture
def photos(tmp_path, samples, monkeypatch):
    holiday(tmp_path / "anna" / "photos", samples)
    monkeypatch.chdir(tmp_path / "anna")
    cbir.build_index("photos", "cbir.h5", ["hsv166"])
    return cbir.open_index("cbir.h5")


def names(index, **filters):
    return [record["path"].removeprefix("photos/") for record in index.list(**filters)]


def test_a_record(photos):
    assert photos.list()[0] == {
        "path": "photos/2015/a.jpg",
        "taken": "2015-06-20T14:03:00",
        "camera": "Canon EOS 5D",
        "latitude": 43.5,
        "longitude": 16.5,
        "keywords": ["Zoë", "beach"],
        "format": "jpeg",
        "width": photos.collection.record(0)["width"],
        "height": photos.collection.record(0)["height"],
        "bytes": Path("photos/2015/a.jpg").stat().st_size,
        **dict.fromkeys(["lens", "caption", "people", "rating"]),
    }


def test_a_path_counts_from_the_indexed_folder_down(photos):
    assert names(photos, tag="anna") == ["old/a.jpg"]
    assert names(photos, tag="beach") == ["2015/a.jpg", "old/beach01.jpg"]
    assert names(photos, tag=["photos beach", "2015"]) == ["2015/a.jpg"]


def test_among_takes_paths_and_names(photos, caplog):
    listed = [
        Path("photos/old/a.jpg").absolute(),
        "./photos/2015/c.jpg",
        "2015\\B.JPG",
        "beaches",
        "nothing.jpg",
    ]
    assert names(photos, among=listed) == ["2015/b.jpg", "2015/c.jpg", "old/a.jpg", "old/beaches.jpg"]
    assert caplog.messages == ["the index lacks 1 of the listed pictures, such as nothing.jpg"]
    assert names(photos, among=[]) == []
    assert names(photos, among="a.jpg") == ["2015/a.jpg", "old/a.jpg"]
    Path("a.jpg").write_bytes(b"another picture")
    assert names(photos, among="a.jpg") == []


def test_several_indexes_list_each_picture_once(photos):
    cbir.build_index("photos/old", "old.h5", ["hsv166"], metadata=False)
    both = cbir.open_index(["cbir.h5", "old.h5"])
    assert names(both, tag="old") == ["old/a.jpg", "old/beach01.jpg", "old/beaches.jpg"]
    assert names(both, taken="..2000") == ["old/a.jpg"]


def test_an_index_without_metadata_says_how_to_get_it(photos):
    released = cbir.open_index(Path(__file__).parents[1] / "fixtures/version2/cbir.h5")
    for filters in {"taken": "2015"}, {"tag": "anna"}, {"where": "rating>1"}:
        with pytest.raises(cbir.CbirError, match="run `cbir index -i "):
            released.list(**filters)
    assert released.list(where="width>0")[0]["taken"] is None
    cbir.build_index("photos", "shared.h5", ["hsv166"], metadata=False)
    assert names(cbir.open_index("shared.h5"), tag="beach") == ["old/beach01.jpg"]
    with pytest.raises(cbir.CbirError, match="--no-metadata"):
        cbir.open_index("shared.h5").list(near="1,2,3km")
