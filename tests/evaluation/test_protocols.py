from pathlib import Path

import numpy as np
import pytest
from evaluation_sets import class_qrels, make_index, naive_ranking, trec_scores
from PIL import Image

import cbir
from cbir.errors import CbirError, UsageError
from cbir.evaluation import evaluate, read_labels


def numbered(numbers):
    return make_index({f"images/{number}.png": 0 for number in numbers})


def official_average_precision(ranking, relevant):
    """The area under the precision-recall steps, as the Oxford and Holidays scorers take it."""
    area, found, precision = 0, 0, 1
    for rank, path in enumerate(ranking, 1):
        found += path in relevant
        area += (path in relevant) * (precision + found / rank) / 2 / len(relevant)
        precision = found / rank
    return area


@pytest.mark.parametrize(
    ("numbers", "labels"),
    [
        ([0, 99, 100, 199], "0011"),
        ([1, 100, 101, 200], "0011"),
        ([100, 101, 200, 201], "1122"),
        ([101, 200, 201, 300], "1122"),
        ([1, 2, 101, 102], "0011"),
    ],
)
def test_corel_counts_from_0_or_1(numbers, labels, caplog):
    assert (
        "".join(label for (label,) in read_labels(numbered(numbers).collection, "corel").values()) == labels
    )
    assert not caplog.text


def test_corel_says_when_it_cannot_tell_the_first_number(caplog):
    assert [
        label for (label,) in read_labels(numbered([1, 99, 100, 199]).collection, "corel").values()
    ] == list("0011")
    assert "0 to 99" in caplog.text


def test_ukbench_counts_the_query_itself():
    classes = {f"ukbench{number:05}.png": number // 4 for number in range(24)}
    index = make_index(classes)
    (result,) = evaluate(index, "ukbench", "gch/l2")
    expected = trec_scores(index, class_qrels(classes, include_self=True), {"P.4"}, include_self=True)
    assert result.headline == "N-S"
    assert result.per_query["N-S"] == pytest.approx(
        [4 * expected[query]["P_4"] for query in result.query_paths]
    )


def test_holidays_asks_the_first_of_each_group():
    classes = {f"{100000 + 100 * group + n}.png": group for group in range(6) for n in range(2 + group)}
    index = make_index(classes, noise=1)
    (result,) = evaluate(index, "holidays", "gch/l2")
    assert result.query_paths == [f"100{group}00.png" for group in range(6)]
    qrels = class_qrels(classes)
    expected = [
        official_average_precision(naive_ranking(index, index.paths.index(q)), qrels[q])
        for q in result.query_paths
    ]
    assert result.per_query["mAP"] == pytest.approx(expected)


def test_folders_of_the_same_name_are_different_classes():
    index = make_index({f"{year}/cats/{n}.png": year for year in (2020, 2021) for n in range(2)})
    assert list(evaluate(index, "folders", "gch")[0].per_class) == ["2020/cats", "2021/cats"]


def test_a_query_with_nothing_relevant_is_counted(caplog):
    index = make_index({"a/1.png": 0, "a/2.png": 0, "b/alone.png": 1})
    (result,) = evaluate(index, "folders", "gch")
    assert (result.queries, result.unscored) == (2, 1)
    assert "b/alone.png" in caplog.text


@pytest.mark.parametrize(
    ("paths", "protocol", "message"),
    [
        (["a1.png", "beach.png"], "corel", "unlike beach.png"),
        (["a/1.png", "b/1.png"], "ukbench", "same number in a/1.png and b/1.png"),
        (["1.png", "2.png"], "corel", "are in one"),
        (["1.png", "2.png"], "folders", "are in one"),
        (["a/1.png", "b/2.png"], "folders", "no query with a relevant image"),
        (["1.png"], "corell", "did you mean 'corel'"),
        (["1.png"], "gone.txt", "cannot read gone.txt"),
        (["a/1.png"], "a", "write -g folders"),
    ],
)
def test_a_protocol_that_does_not_fit_is_refused(paths, protocol, message):
    with pytest.raises(CbirError, match=message):
        evaluate(make_index(dict.fromkeys(paths, 0)), protocol)


def test_n_s_belongs_to_ukbench():
    with pytest.raises(UsageError, match="only with -g ukbench"):
        evaluate(numbered([0, 1, 100, 101]), "corel", measures="N-S")


@pytest.fixture
def oxford():
    """Pictures whose left is red and whose right is blue. The query's box is all red."""
    Path("images").mkdir()
    Path("gt").mkdir()
    for name, red in {"junk": 100, "good": 90, "other": 70, "query": 50, "ok": 30, "blue": 0}.items():
        pixels = np.zeros((40, 100, 3), np.uint8)
        pixels[:, :red, 0] = pixels[:, red:, 2] = 255
        Image.fromarray(pixels).save(f"images/{name}.png")
    files = {
        "query": "oxc1_query 2.5 3.1 40.2 38.0",
        "good": "good\r\nquery\r\n",
        "ok": "ok\n\n",
        "junk": "junk",
    }
    for kind, text in files.items():
        Path(f"gt/tower_1_{kind}.txt").write_text(text)
    cbir.build_index("images", "cbir.h5", descriptors=["gch"])
    return cbir.open_index("cbir.h5")


def test_oxford_crops_the_query_and_removes_junk(oxford):
    (result,) = evaluate(oxford, "gt")
    ranking = ["good", "other", "query", "ok", "blue"]
    assert [Path(path).stem for path, _ in result.worst[0].retrieved] == ranking
    assert result.measures["mAP"] == pytest.approx(
        official_average_precision(ranking, {"good", "query", "ok"})
    )
    assert (result.protocol, list(result.per_class)) == ("oxford", ["tower"])


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("query", "query 1 2 3", "left top right bottom"),
        ("query", "query 9 9 1 1", "left top right bottom"),
        ("query", "query 0 0 inf nan", "left top right bottom"),
        ("ok", "ok\nlost", r"tower_1_ok.txt, line 2: 'lost' is not in the index"),
    ],
)
def test_a_wrong_oxford_file_is_named(oxford, kind, text, message):
    Path(f"gt/tower_1_{kind}.txt").write_text(text)
    with pytest.raises(CbirError, match=message):
        evaluate(oxford, "gt")
