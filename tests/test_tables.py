import csv
import random

import pytest

from cbir.errors import CbirError
from cbir.tables import read_table

SAVED = {
    "plain": "path,price\na b.jpg,1\nc.jpg,2",
    "Excel": "\ufeffsep=;\r\npath;price\r\na b.jpg;1\r\nc.jpg;2\r\n;\r\n",
    "titles": "# Exported: today, by me, here\nPrices,\n,\npath,price,\na b.jpg,1,\n\nc.jpg,2,",
    "away from the corner": "\t\t\n\tpath\tprice\n\ta b.jpg\t1\n\tc.jpg\t2",
    "typed": 'path , price\r"a b.jpg", 1\r  \rc.jpg , 2 ',
    "spaces": 'path   price\n-----\n"a b.jpg"  1\nc.jpg  2',
    "joined": "path|price\na b.jpg|1\npath|price\nc.jpg|2",
}


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "t.csv", *arguments)

    return read


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    header, rows = read(SAVED[way])
    assert [header.cells, *(row.cells for row in rows)] == [
        ["path", "price"],
        ["a b.jpg", "1"],
        ["c.jpg", "2"],
    ]


@pytest.mark.parametrize("separator", "\t,;|")
def test_what_the_csv_module_writes_is_read_back(tmp_path, separator):
    draw = random.Random(separator)
    rows = [[f"x{''.join(draw.choices(',;| a' + chr(34), k=4))}x" for _ in range(3)] for _ in range(50)]
    with open(tmp_path / "t.csv", "w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["a", "b", "c"], *rows])
    assert [row.cells for row in read_table(tmp_path / "t.csv").rows] == rows


def test_rows_know_their_lines(read):
    header, rows = read('Title,2024\n\npath,note\na.jpg,"two\nlines"\nb.jpg,x', lambda cells: "path" in cells)
    assert (header.line, rows) == (3, [(4, ["a.jpg", "two\nlines"]), (6, ["b.jpg", "x"])])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ('a,b\n1,"2\n3,4', "line 2: a quote is not closed"),
        ("a,b".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_what_is_no_table_is_refused(read, content, message):
    with pytest.raises(CbirError, match=message):
        read(content)
