import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import cbir
from cbir.store.reader import read_index


@pytest.fixture(autouse=True)
def shop(samples):
    Path("shop").mkdir()
    for name, number in zip("abc", (100, 200, 300), strict=True):
        shutil.copy(samples / f"{number}.jpg", f"shop/{name}.jpg")
    cbir.build_index("shop", None, ["hsv166"], jobs=1)


def annotate(text, **options):
    Path("table.csv").write_text(text, "utf-8")
    return cbir.annotate("table.csv", **options)


def column(name, index=None):
    return [record[name] for record in cbir.open_index(index).list()]


def pair(one, other):
    return f"file;x\na.jpg;{one}\nb.jpg;{other}\n"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("12", "-0.5"), [12, -0.5]),
        (("1.234", "2,5"), [1234, 2.5]),
        (("1.234", "2.5"), [1.234, 2.5]),
        (("$1,234.50", "($3)"), [1234.5, -3]),
        (("1\u202f234,5 €", "−2,00 €"), [1234.5, -2]),
        (("1.5E+03", "7%"), [1500, 0.07]),
        (("Cafe\u0301\xa0table", "Café table"), ["Café table"] * 2),
        (("3-", "1e-07"), [-3, 1e-7]),
        (("3", "#N/A"), [3, None]),
        (("007", "12"), ["007", "12"]),
        (("+1.5", "-2"), [1.5, -2]),
        (("+385911234567", "12"), ["+385911234567", "12"]),
        (("12345678901234567", "1"), ["12345678901234567", "1"]),
        (("12E3", "+385"), ["12E3", "+385"]),
        (("NA", "none"), ["NA", "none"]),
        (("2024-02-01", "2024/3/4"), ["2024-02-01", "2024-03-04"]),
        (("01/02/2024", "13/02/2024"), ["2024-02-01", "2024-02-13"]),
        (("1/2/2024 12:05 AM", "2/13/2024 1:00:09 PM"), ["2024-01-02T00:05:00", "2024-02-13T13:00:09"]),
        (("1-Feb-24", "March 4th, 2024"), ["2024-02-01", "2024-03-04"]),
        (("2024-02-01T10:00:00+02:00", ""), ["2024-02-01T10:00:00", None]),
    ],
)
def test_values_as_spreadsheets_write_them(cells, values):
    annotate(pair(*cells))
    assert column("x") == [*values, None]


@pytest.mark.parametrize(
    ("cell", "options", "value"),
    [
        ("1,234", {"decimal": ","}, 1.234),
        ("1,234", {"decimal": "."}, 1234),
        ("1.234", {"types": {"X": "text"}}, "1.234"),
        ("01/02/2024", {"dates": "mdy"}, "2024-01-02"),
        ("24-02-13", {"dates": "ymd"}, "2024-02-13"),
    ],
)
def test_what_is_ambiguous_needs_an_option(cell, options, value):
    with pytest.raises(cbir.CbirError, match=r"line 2: .* may be .* say which with --d"):
        annotate(pair(cell, ""))
    annotate(pair(cell, ""), **options)
    assert column("x")[0] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,Rating\na.jpg,1\n", "reads from the files"),
        ("a.jpg,1\nb.jpg,2\n", "add a first row"),
        ("file,x\nz.jpg,1\n", "no column"),
        ("file\na.jpg\n", "no column besides"),
        ("file,x,X\na.jpg,1,2\n", "two columns"),
        ("file,x\na.jpg,1\nshop/a.jpg,2\n", "line 3: line 2 gives the same picture another x"),
        ("file,x\n" + "a.jpg,1\n" * 30 + "b.jpg,1,5\n", "line 32: there are more cells"),
    ],
)
def test_a_wrong_table_changes_nothing(text, message):
    before = Path("cbir.h5").read_bytes()
    with pytest.raises(cbir.CbirError, match=message):
        annotate(text)
    assert Path("cbir.h5").read_bytes() == before


def test_the_pictures_column_is_found_and_other_rows_are_counted(caplog):
    done = annotate("Spring catalogue\n\nname,Image file,price\nb,A.JPG,1\nc,shop\\b.jpg,2\na,gone.jpg,3\n")
    assert done == (2, {"name": "text", "price": "number"}, [])
    assert column("price") == [1, 2, None]
    assert caplog.messages == ["passed over 1 row with no indexed picture, such as 'gone.jpg' on line 6"]


def test_a_name_that_two_pictures_have_is_refused():
    shutil.copytree("shop", "more")
    cbir.build_index("more", jobs=1)
    with pytest.raises(cbir.CbirError, match=r"may be more/a\.jpg or shop/a\.jpg"):
        annotate("name,x\na.jpg,1\n")
    Path("more/table.csv").write_text("name,x\na.jpg,1\n")
    cbir.annotate("more/table.csv")
    assert column("x") == [1] + [None] * 5


def test_a_second_table_updates_a_column_or_replaces_it():
    annotate(pair("007", "008"))
    annotate("name,X\nb,\nc,12\n")
    assert column("x") == ["007", None, "12"]
    with pytest.raises(cbir.UsageError, match="--replace"):
        cbir.annotate({"c": {"x": 1}})
    annotate("name,x\nb,5\n", replace=True)
    assert column("x") == [None, 5, None]
    with pytest.raises(cbir.CbirError, match="line 2: x holds numbers"):
        annotate("name,x\na,cheap\n")
    assert cbir.annotate(drop="X").dropped == ["x"]
    assert "x" not in cbir.open_index().columns
    for name in "x", "taken":
        with pytest.raises(cbir.UsageError):
            cbir.annotate(drop=name)


def test_numpys_dates_are_dates_and_a_list_is_refused():
    cbir.annotate(
        {"a": {"x": np.datetime64("2024-02-13T10:30:00.000000001")}, "b": {"x": np.datetime64("NaT")}}
    )
    assert column("x") == ["2024-02-13T10:30:00", None, None]
    with pytest.raises(cbir.CbirError, match="one text, number or date"):
        cbir.annotate({"a": {"y": ["red", "blue"]}})


def test_pythons_values_keep_their_types():
    cbir.annotate(
        {Path("shop/b.jpg"): {"code": "12", "weight": 1.234, "sold": date(2024, 2, 1), "tiny": 1e-7}}
    )
    assert [column(name)[1] for name in ("code", "weight", "sold", "tiny")] == [
        "12",
        1.234,
        "2024-02-01",
        1e-7,
    ]


def test_columns_follow_their_pictures(samples):
    annotate("file,x\na.jpg,1\nb.jpg,2\nc.jpg,3\n")
    Path("shop/a.jpg").rename("shop/z.jpg")
    shutil.copy(samples / "400.jpg", "shop/b.jpg")  # An edit.
    shutil.copy(samples / "401.jpg", "shop/new.jpg")
    cbir.build_index(descriptors=["hsv166", "lbp"], metadata=False, jobs=1)
    assert column("x") == [2, 3, None, 1]
    Path("shop").rename("store")
    cbir.build_index("store", jobs=1)
    assert column("x") == [2, 3, None, 1]
    Path("other").mkdir()
    shutil.copy(samples / "402.jpg", "other")
    cbir.build_index("other", "other.h5", ["hsv166", "lbp"], jobs=1)
    cbir.annotate({"402": {"x": 9, "y": "why"}}, "other.h5")
    cbir.merge_indexes(["cbir.h5", "other.h5"], "all.h5")
    assert (column("x", "all.h5"), column("y", "all.h5")) == ([9, 2, 3, None, 1], ["why"] + [None] * 4)


@pytest.mark.parametrize("drop", [False, True])
def test_a_picture_that_returns_gets_its_values_back_unless_they_were_dropped(drop):
    annotate("file,x\na.jpg,1\nb.jpg,2\n")
    Path("shop/a.jpg").rename("a.away")
    cbir.build_index(jobs=1)
    if drop:
        cbir.annotate(drop="x")
    assert len(read_index("cbir.h5").set_aside) == (0 if drop else 1)
    annotate("file,x\nb.jpg,5\n")
    Path("a.away").rename("shop/back.jpg")
    cbir.build_index(jobs=1)
    assert column("x") == [5, None if drop else 1, None]


def test_a_released_index_can_be_annotated_and_then_updated():
    shutil.copytree(Path(__file__).parents[1] / "fixtures/version2", "old")
    cbir.annotate({"old/photos/1.png": {"x": 1}}, "old/cbir.h5")
    cbir.build_index(index="old/cbir.h5", jobs=1)
    (record,) = cbir.open_index("old/cbir.h5").list(where="x=1")
    assert (record["path"], record["format"]) == ("old/photos/1.png", "png")
