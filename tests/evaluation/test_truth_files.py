"""Every way of writing the same ground truth gives the same cases, and what is unclear is refused."""

import os
from pathlib import Path

import pytest
from evaluation_sets import make_index, make_picture

import cbir
from cbir.errors import CbirError
from cbir.evaluation import evaluate
from cbir.evaluation.truth.load import load_truth


def read(text, paths, file="truth.txt"):
    """The relevant images of each query, by stem."""
    index = make_index(dict.fromkeys(paths, 0))
    Path(file).write_bytes(text if isinstance(text, bytes) else text.encode())
    answers = {}
    for case in load_truth(index, file).cases:
        image = case.query.image
        query = Path(index.paths[image] if isinstance(image, int) else image).stem
        answers[query] = {Path(index.paths[row]).stem for row in case.relevant if row != image}
        assert case.wanted == len(answers[query])
    return answers


NUMBERED = [f"photos/{number}.png" for number in range(6)]
LISTS = {
    "plain": "0.png 1.png 2.png\n3.png 4.png\n",
    "colon": "0.png: 1.png, 2.png\n3.png: 4.png",
    "colon and spaces": "0.png : 1.png 2.png\n3.png : 4.png",
    "spreadsheet": "\ufeffsep=;\r\nMy lists;;\r\n;;\r\nQuery;Relevant;\r\n"
    "0.png;1.png;2.png\r\n3.png;4.png;\r\n;;\r\n",
    "away from the corner": ",,,\n,0.png,1.png,2.png\n,3.png,4.png,\n",
    "rules": "=====\n0.png: 1.png, 2.png\n-----\n3.png: 4.png\n,,,",
    "old mac": "0.png\t1.png\t2.png\r3.png\t4.png\r",
    "list in a cell": 'query,relevant\n0.png,"1.png, 2.png"\n3.png,4.png',
    "list in a cell, no header": "0.png,1.png;2.png\n3.png,4.png",
    "lines in a cell": '0.png,"1.png\n2.png"\n3.png,4.png',
    "pandas": ",query,relevant\n0,0.png,\"['1.png', '2.png']\"\n1,3.png,['4.png']",
    "notes": "id,query,relevant,notes\n5,0.png,1.png 2.png,easy\n1,3.png,4.png,",
    "pairs": "0.png,1.png\n3.png,4.png\n0.png,2.png",
    "pairs of stems": "0,1\n3,4\n0,2",
    "pairs, query last": "relevant,query\n1.png,0.png\n4.png,3.png\n2.png,0.png",
    "stems": "0 1 2\n3 4",
    "stems and colon": "0: 1, 2\n3: 4",
    "stems under a header": "query,match 1,match 2\n0,1,2\n3,4,",
    "comments": "# it's \"mine\n0.png 1.png 2.png # 5.png\n\n#5.png 0.png\n3.png 4.png #note",
    "comment in csv": "0.png,1.png,2.png # 5.png, no\n3.png,4.png,# 5.png",
    "title of header words": "Relevant images per query\n0.png 1.png 2.png\n3.png 4.png",
    "title with a number": "Truth for 2 queries\n0 1 2\n3 4",
    "repeats and itself": "0.png 0.png 1.png 1.png\n0.png 2.png\n3.png 4.png",
    "paths": "photos/0.png ./photos/1.png ../photos/2.png\nPHOTOS\\3.PNG .\\photos\\4",
    "another machine": 'C:\\Me\\photos\\0.png: C:\\Me\\photos\\1.png, "C:\\Me\\photos\\2.png"\n'
    "/m/photos/3.png: 4.png",
    "quotes": "\"0.png\" '1.png' “2.png”\n3.png 4.png",
    "qrels": "0.png 0 1.png 1\n0.png 0 2.png 2\n0.png 0 5.png 0\n3.png 0 4.png 1\n3.png 0 5.png -1",
    "qrels of stems": "0\tQ0\t1\t1\n0\tQ0\t2\t1\n0\tQ0\t5\t0\n3\tQ0\t4\t1",
    "graded": "query,image,relevant\n0,1,1\n0,2,1\n0,5,0\n3,4,1",
    "yes or no": "query,image,relevance\n0.png,1.png,yes\n0.png,2.png,TRUE\n0.png,5.png,No\n3.png,4.png,1",
    "json": '{"0.png": ["1.png", "2.png"], "3.png": "4.png"}',
    "json of numbers": '\ufeff{"0": [1, 2], "3": [4]}',
    "json of grades": '{"0.png": {"1.png": 1, "2.png": 3, "5.png": 0}, "3.png": {"4.png": true}}',
    "json records": '[{"query": "0.png", "relevant": ["1.png", "2.png"]}, {"relevant": [4], "query": 3}]',
    "json lines": '{"query": "0.png", "relevant": ["1.png", "2.png"]}\n'
    '{"query": "3.png", "relevant": ["4.png"]}',
}
LABELS = {
    "plain": "0.png,cats\n1.png,cats\n2.png,big dogs\n3.png,big dogs",
    "numbers that are also names": "0.png 4\n1.png 4\n2.png 5\n3.png 5",
    "stems": "0,cats\n1,cats\n2,dogs\n3,dogs",
    "stems and numbers": "image;class\n0;4\n1;4\n2;5\n3;5",
    "label first": "Label\tFile name\ncats\t0.png\ncats\t1.png\ndogs\t2.png\ndogs\t3.png",
    "more columns": "id,path,label,split\n5,0,a,x\n4,1,a,y\n3,2,b,x\n2,3,b,y",
    "label twice": "path,class_id,class_name\n0.png,1,a\n1.png,1,a\n2.png,2,b\n3.png,2,b",
    "a picture as label": "path,label\n0.png,0.png\n1.png,0.png\n2.png,2.png\n3.png,2.png",
    "typed": "0.png, Cats\n1.png ,cats \n2.png,dogs # sure?\n3.png,dogs",
    "hash in labels": "0.png,set #1\n1.png,set #1\n2.png,set #2\n3.png,set #2",
    "joined files": "path,label\n0.png,a\n1.png,a\npath,label\n2.png,b\n3.png,b",
    "unknown header": "Bild;Klasse\n0.png;a\n1.png;a\n2.png;b\n3.png;b",
    "json": '{"0.png": 4, "1.png": 4, "2.png": 5, "3.png": 5}',
    "json records": '[{"path": 0, "label": 4}, {"path": 1, "label": 4}, '
    '{"path": 2, "label": 5}, {"path": 3, "label": 5}]',
}
REFUSED = {
    "0.png 1.png\n\n2.png 9.png 8.png": r"line 3: '9.png' is not in the index.*1 more",
    "9.png,a\n0.png,a\n1.png,a": "line 1: '9.png' is not in the index",
    "lost,a\n0,a\n1,a": "line 1: 'lost' is not in the index",
    "image9,class1\n0,class1\n1,class1": "line 1: 'image9' is not in the index",
    "9 1 2\n3 4": "line 1: '9' is not in the index",
    "0,1\n0,2\n3,4\n3,9": "line 4: '9' is not in the index",
    "0.png 1.jpg": "did you mean photos/1.png",
    "other/0.png 1.png": "'other/0.png' is not in the index",
    "0,4\n1,4\n2,5\n3,5": "line 1: '4' may be a label or an image; add a header",
    "4,0.png\n4,1.png\n5,2.png": "may be a query or a label",
    "0.png,1.png,1\n2.png,3.png,0": "'1' may be an image or a number",
    "0,1,1\n0,2,0": "may be an image or a number",
    "0.png,a\n1.png,a\n0.png,b": "line 3: '0.png' is labelled both",
    "0.png,a\n1.png,#N/A\n2.png,NaN": r"line 2: '1.png' has no label.*1 more: line 3",
    "0.png,1.png,#REF!,2.png": "'#REF!' is not in the index",
    "0.png,1.png\n#N/A,2.png": "line 2: '#N/A' is not in the index",
    "0.png,1.png,#9.png,2.png": "'#9.png' is not in the index",
    "query,image,grade\n0.png,1.png,": "line 2: '' is not a grade",
    "0.png,a\n1.png,\n2.png,a": "line 2: '1.png' has no label",
    '0.png,a\n1.png,"a\n2.png,b\n3.png,b': "line 2: a quote is not closed",
    "path,label\n0.png,a, b": "line 2: more cells",
    "path,group,category\n0.png,a,x\n1.png,a,y": "'category' may be the label",
    "query,relevant,junk\n0.png,1.png,2.png": "'junk' is not understood",
    "query,image,correct\n0.png,1.png,0": "'correct' is not understood",
    "query,relevant\n0.png,1.png\n,2.png": "line 3: the name of an image is missing",
    "0 0 1 1\n0 0 2 1\n3 0 4": "line 3: a line of qrels",
    "0 0 1 1\n0 0 2 1\n3 0 4 good": "line 3: 'good' is not a grade",
    "0 0 1 1\n0 0 1 0": "line 2: photos/1.png has another grade",
    '{"0.png": ["1.png"], "0.png": ["2.png"]}': "'0.png' twice",
    '{"0.png": ["1.png",\n]}': "not valid JSON.*line 2",
    '{"0.png": [["1.png"]]}': "at '0.png': found a list",
    "": "names no indexed image",
    "0.png 1.png".encode("utf-16"): "save it as UTF-8",
    "0.png é.png".encode("cp1252"): "line 1.*save the file as UTF-8",
}


@pytest.mark.parametrize("form", LISTS)
def test_lists(form):
    assert read(LISTS[form], NUMBERED) == {"0": {"1", "2"}, "3": {"4"}}


@pytest.mark.parametrize("form", LABELS)
def test_labels(form):
    assert read(LABELS[form], NUMBERED) == {"0": {"1"}, "1": {"0"}, "2": {"3"}, "3": {"2"}}


@pytest.mark.parametrize("text", REFUSED)
def test_refusals_say_where_and_why(text):
    with pytest.raises(CbirError, match=REFUSED[text]):
        read(text, NUMBERED)


def test_lines_and_images_that_are_not_used_are_reported(caplog):
    read("Holiday snaps\n0.png,a\n1.png,a", NUMBERED)
    assert "line 1: read as a title" in caplog.text
    assert "no label to 4 images" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        '#1.png,"a, b.png",CAFE\u0301,"new\nline.png",x #2.png',
        "%231.png 0 a,%20b.png 1\n%231.png 0 café 1\n%231.png 0 new%0Aline.png 1\n%231.png 0 x%20%232 1",
    ],
)
def test_awkward_names(text):
    stems = ["#1", "a, b", "café", "new\nline", "x #2"]
    assert read(text, [f"photos/{stem}.png" for stem in stems]) == {"#1": set(stems[1:])}


def test_a_name_that_is_not_utf8():
    assert read(b"a.png \xe9.png", ["photos/a.png", "photos/\udce9.png"]) == {"a": {"\udce9"}}


def test_the_closest_spelling_wins_and_a_tie_is_refused():
    paths = ["p/a/x.png", "p/b/x.png", "p/a/y.png", "p/a/y.gif", "p/Z.png", "p/z.png"]
    assert read("a/x Z.png z y.gif", paths) == {"x": {"Z", "z", "y"}}
    for name in ["x.png", "y", "z.PNG"]:
        with pytest.raises(CbirError, match=f"line 1: '{name}' may be p/.* or p/"):
            read(f"a/x.png {name} Z.png", paths)


def test_a_link_names_the_image_that_it_leads_to():
    os.symlink("photos/2.png", "link.png")
    assert read("0.png link.png", NUMBERED) == {"0": {"2"}}


@pytest.mark.parametrize("name", ["queries/0.png", "Queries\\0", "./lists/queries/0.png"])
def test_a_query_outside_the_index_is_not_its_namesake(name):
    Path("lists/queries").mkdir(parents=True)
    make_picture("lists/queries/0.png", (1, 2, 3))
    assert read(f"{name} 0.png 1.png", NUMBERED, "lists/truth.txt") == {"0": {"0", "1"}}


def test_a_bare_name_that_is_both_outside_and_inside_is_refused():
    make_picture("0.png", (1, 2, 3))
    with pytest.raises(CbirError, match="or the indexed photos/0"):
        read("0.png 1.png", NUMBERED)


def test_outside_queries_are_scored_and_other_files_must_be_indexed():
    Path("photos").mkdir()
    for path, color in {
        "photos/red.png": (250, 0, 0),
        "photos/blue.png": (0, 0, 250),
        "q.png": (240, 9, 9),
    }.items():
        make_picture(path, color)
    Path("photos/broken.png").touch()
    cbir.build_index("photos", "cbir.h5", descriptors=["gch"])
    index = cbir.open_index("cbir.h5")
    assert evaluate(index, {Path("q.png"): {Path("photos/blue.png")}})[0].measures["mAP"] == 0.5
    with pytest.raises(CbirError, match=r"was skipped.*empty"):
        evaluate(index, {"q.png": ["broken.png"]})
    with pytest.raises(CbirError, match="with `cbir index`"):
        evaluate(index, {"red.png": ["q.png"]})


def test_lists_that_do_not_overlap_are_classes():
    index = make_index(dict.fromkeys(NUMBERED, 0))
    apart = evaluate(index, {"1": ["0", "2"], "2": ["0", "1"], "4": ["3"], "5": []}, "gch")[0]
    assert apart.query_classes == ["photos/0.png", "photos/0.png", "photos/3.png"]
    assert evaluate(index, {"1": ["0", "2"], "2": ["0"]}, "gch")[0].per_class == {}
