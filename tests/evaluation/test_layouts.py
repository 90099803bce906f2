"""The public benchmarks' layouts, and queries apart from the gallery, against naive scorers."""

import json
import os
import pickle
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
import pytrec_eval
from evaluation_sets import make_index, make_picture, naive_ranking
from PIL import Image
from toy_model import toy_index  # noqa: F401

import cbir
from cbir.errors import CbirError
from cbir.evaluation import evaluate, read_labels
from cbir.report.evaluation_page import write_evaluation_page


def put(file, *lines):
    Path(file).write_text("\n".join(lines) + "\n")
    return file


def hits_of(index, query, relevant, gallery):
    ranking = naive_ranking(index, index.paths.index(query))
    return np.array([path in relevant for path in ranking if path in gallery])


def assert_scores(index, result, relevant, gallery=None):
    """`result` has exactly these queries, each with the average precision of these relevant images."""
    expected = {}
    for query, wanted in relevant.items():
        ranks = 1 + np.flatnonzero(hits_of(index, query, wanted, gallery or index.paths))
        expected[query] = np.mean(np.arange(1, len(ranks) + 1) / ranks)
    assert dict(zip(result.query_paths, result.per_query["mAP"], strict=True)) == pytest.approx(expected)


def sharing_a_class(classes, queries):
    return {query: {path for path in classes if classes[path] == classes[query]} for query in queries}


def scored(index, truth, **options):
    (result,) = evaluate(index, truth, "gch/l2", **options)
    return result


PARTS = {
    f"{part}/{label}/{n}.png": label
    for part, count in [("query", 2), ("gallery", 5), ("train", 3)]
    for label in ["cat", "dog", "owl"]
    for n in range(count)
}


def part(name):
    return [path for path in PARTS if path.startswith(name)]


@pytest.mark.parametrize(
    ("header", "separator"),
    [
        ("path,label,split", ","),
        ("30\nimage_name item_id evaluation_status", "   "),
        ("file;class;fold", ";"),
        ("image,label,query_or_gallery", ","),
    ],
)
def test_only_query_rows_ask_and_only_gallery_rows_answer(header, separator):
    index = make_index(PARTS | {"unlisted.png": "cat"}, noise=1)
    rows = [separator.join([path, label, path.split("/")[0]]) for path, label in PARTS.items()]
    result = scored(index, put("truth.txt", header, separator.join(["lost.png", "cat", "train"]), *rows))
    assert_scores(index, result, sharing_a_class(PARTS, part("query")), part("gallery"))
    assert len(read_labels(index.collection, "truth.txt")) == len(PARTS)


def test_test_rows_ask_each_other():
    index = make_index(PARTS, noise=1)
    names = {"query": "val", "gallery": "Testing", "train": "training"}
    put("truth.csv", "path,label,subset", *(f"{p},{PARTS[p]},{names[p.split('/')[0]]}" for p in PARTS))
    assert_scores(index, scored(index, "truth.csv"), sharing_a_class(PARTS, part("gallery")), part("gallery"))


@pytest.mark.parametrize("rerank", [None, "expand", "diffusion"])
def test_rows_outside_the_gallery_change_nothing(rerank):
    whole = make_index(PARTS, noise=1)
    kept = [row for row, path in enumerate(whole.paths) if not path.startswith("train")]
    vectors = {name: whole.vectors(name)[kept] for name in whole.descriptors}
    cbir.write_index("less.h5", [whole.paths[row] for row in kept], vectors)
    put("truth.csv", "path,label,split", *(f"{p},{PARTS[p]},{p.split('/')[0]}" for p in PARTS))
    with_train, without = (
        evaluate(index, "truth.csv", "gch+hsv166", rerank=rerank)[0]
        for index in (whole, cbir.open_index("less.h5"))
    )
    assert with_train.measures == pytest.approx(without.measures)


def test_stanford_online_products_ranks_only_the_images_of_its_file():
    index = make_index(PARTS, noise=1)
    numbers = {"cat": "1 1", "dog": "2 1", "owl": "3 2"}
    rows = [f"{n} {numbers[PARTS[path]]} {path}" for n, path in enumerate(part("gallery"), 1)]
    put("Ebay_test.txt", "image_id class_id super_class_id path", *rows)
    assert_scores(
        index, scored(index, "Ebay_test.txt"), sharing_a_class(PARTS, part("gallery")), part("gallery")
    )
    assert list(scored(index, "Ebay_test.txt", label="super_class_id").per_class) == ["1", "2"]


def test_google_landmarks_scores_its_public_and_private_queries_against_the_index_images():
    ids = {f"{n:016x}.png": n // 5 for n in range(20)}
    index, paths = make_index(ids, noise=1), list(ids)
    relevant = {paths[n]: paths[n + 1 : n + 5] for n in (0, 5, 10)}
    rows = [
        f"{query[:-4]},{' '.join(path[:-4] for path in relevant[query])},{usage}"
        for query, usage in zip(relevant, ["Public", "Private", "Private"], strict=True)
    ]
    ignored = [f"{name},None,Ignored" for name in [*range(1000, 1099), paths[15][:-4]]]
    put("solution.csv", "id,images,Usage", *ignored, *rows)
    results = evaluate(index, "solution.csv", "gch/l2")
    assert [result.protocol for result in results] == ["landmarks", "landmarks-public", "landmarks-private"]
    for result, queries in zip(results, [(0, 5, 10), (0,), (5, 10)], strict=True):
        assert_scores(
            index, result, {paths[n]: relevant[paths[n]] for n in queries}, {*paths} - {*paths[::5]}
        )
        assert result.headline == "mAP@100"


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("truth", ["folders", "labels.csv", "lists.json"])
def test_a_folder_of_queries(truth, indexed):
    random = np.random.default_rng(0)
    paths = {path: label for path, label in PARTS.items() if not path.startswith("train")}
    for path in paths:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(48, 48, 3), dtype=np.uint8)).save(path)
    cbir.build_index(["gallery", "query"], "both.h5", ["gch"], jobs=1)
    cbir.build_index("gallery", "gallery.h5", ["gch"], jobs=1)
    relevant = sharing_a_class(paths, part("query"))
    put("labels.csv", *map(",".join, paths.items()))
    # Without their first folder, the queries' names are also those of gallery images.
    lists = {q.removeprefix("query/"): [f"{paths[q]}/{n}.png" for n in range(5)] for q in relevant}
    put("lists.json", json.dumps(lists))
    result = scored(cbir.open_index("both.h5" if indexed else "gallery.h5"), truth, queries="query")
    assert_scores(cbir.open_index("both.h5"), result, relevant, part("gallery"))


@pytest.mark.parametrize(
    "folders", [("train", "test"), ("data/Training", "data/val2017"), ("query", "gallery")]
)
def test_the_folders_of_a_split_are_one_class(folders, caplog):
    classes = {
        f"{part}/{label}/{n}.png": label for part in folders for label in ("cat", "train") for n in range(2)
    }
    index = make_index(classes)
    assert read_labels(index.collection, "folders") == {
        row: [classes[path]] for row, path in enumerate(index.paths)
    }
    assert not caplog.text


def test_a_folder_of_queries_asks_for_its_class_in_every_other_split():
    index = make_index(PARTS, noise=1)
    result = scored(index, "folders", queries="query")
    assert_scores(index, result, sharing_a_class(PARTS, part("query")), part("gallery") + part("train"))


def test_distractors_are_ranked_but_never_ask_or_count():
    index = make_index(PARTS, noise=1)
    relevant = sharing_a_class(
        {p: label for p, label in PARTS.items() if p not in part("train")}, part("query")
    )
    for truth in "folders", PARTS:
        result = scored(index, truth, queries="query", distractors=["train"])
        assert_scores(index, result, relevant, part("gallery") + part("train"))
    assert sorted(scored(index, PARTS, distractors="train").query_paths) == sorted(
        part("query") + part("gallery")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give it as --queries"),
        ({"queries": "nowhere"}, "no folder nowhere"),
        ({"queries": "empty"}, "no image in empty"),
        ({"distractors": "empty"}, "add it with `cbir index -i "),
        ({"queries": "."}, "every indexed image"),
        ({"queries": "query", "distractors": "query/cat"}, "overlap"),
    ],
)
def test_folders_that_do_not_fit_are_refused(options, message):
    Path("empty").mkdir()
    with pytest.raises(CbirError, match=message):
        evaluate(make_index(PARTS), "folders", **options)


@pytest.mark.parametrize(
    ("protocol", "name", "queries"),
    [("holidays", "10{}0{}", 3), ("corel", "{}0{}", 6), ("ukbench", "ukbench{}0{}", 6)],
)
def test_names_unlike_a_sets_own_are_distractors(protocol, name, queries):
    members = {f"set/{name.format(group, n)}.png": group for group in (10, 11, 12) for n in range(2)}
    result = scored(make_index(members | {f"flickr/im{n}.png": 0 for n in (100, 101, 1000)}), protocol)
    assert (result.queries, len(result.precision_at)) == (queries, 9 - (protocol != "ukbench"))


def test_qrels_that_list_the_query_itself_agree_with_trec_eval(caplog):
    index, run = make_index(PARTS, noise=1), StringIO()
    relevant = sharing_a_class(PARTS, part("query"))
    relevant["query/cat/0.png"].remove("query/cat/0.png")
    lines = [f"{query} 0 {path} 1" for query in relevant for path in relevant[query]]
    result = scored(index, put("qrels", *lines), run=run)
    evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(lines), {"map"})
    expected = evaluator.evaluate(pytrec_eval.parse_run(run.getvalue().splitlines()))
    assert result.per_query["mAP"] == pytest.approx([expected[query]["map"] for query in result.query_paths])
    assert "relevant to themselves" in caplog.text


def test_topic_numbers_name_the_images_in_a_folder_of_queries():
    index = make_index({f"{folder}/{n}.png": n for folder in ("topics", "photos") for n in range(1, 5)})
    lines, run = ["1 0 1 1", "2 0 3 1"], StringIO()
    result = scored(index, put("qrels", *lines), queries="topics", run=run)
    evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(lines), {"map"})
    expected = evaluator.evaluate(pytrec_eval.parse_run(run.getvalue().splitlines()))
    assert result.per_query["mAP"] == pytest.approx([expected[topic]["map"] for topic in "12"])
    relevant = {"topics/1.png": {"photos/1.png"}, "topics/2.png": {"photos/3.png"}}
    assert_scores(index, result, relevant, index.paths[:4])


@pytest.mark.parametrize(
    "document",
    [
        {"query/cat/0.png": {"relevant": part("gallery/cat"), "junk": part("train")}},
        {"1": {"query": "query/cat/0.png", "good": part("gallery/cat"), "ok": [], "ignore": part("train")}},
        [{"query": "query/cat/0.png", "positives": part("gallery/cat"), "junk": part("train")}],
    ],
)
def test_junk_is_taken_out_of_the_ranking(document):
    index = make_index(PARTS, noise=2)
    result = scored(index, put("truth.json", json.dumps(document)))
    assert_scores(index, result, {"query/cat/0.png": part("gallery/cat")}, part("query") + part("gallery"))


@pytest.mark.parametrize(
    "lines",
    [
        ["text\timage", 'red, on the "left"\tred-left.png', "blue\tblue-left.png", "blue\tblue-right.png"],
        ["image,caption", 'red-left.png,"red, on the ""left"""', "blue-left,blue", "blue-right,blue"],
    ],
)
def test_text_queries(toy_index, lines):  # noqa: F811
    (result,) = evaluate(cbir.open_index(toy_index), put("captions.txt", *lines))
    assert (result.method, result.query_paths) == ("toy/cosine", ['red, on the "left"', "blue"])
    assert result.measures["mAP"] == 1
    write_evaluation_page([result], "page.html")
    assert "<q>red, on the &#34;left&#34;</q>" in Path("page.html").read_text()


def test_a_hash_in_a_caption_starts_no_comment(toy_index):  # noqa: F811
    captions = ["red # 23", "blue #nofilter"]
    put("captions.csv", "image,caption", f"red-left.png,{captions[0]}", f"blue-left.png,{captions[1]}")
    assert evaluate(cbir.open_index(toy_index), "captions.csv")[0].query_paths == captions


def test_text_queries_need_a_descriptor_that_reads_text():
    with pytest.raises(CbirError, match="-d siglip2"):
        evaluate(make_index(PARTS), put("captions.csv", "text,image", "a cat,query/cat/0.png"))


def revisited(queries, images, judged, convert=list, **options):
    gnd = [
        {"bbx": [0.0, 0.0, 4.4, 8.0]} | {kind: convert(rows) for kind, rows in each.items()}
        for each in judged
    ]
    Path("gnd.pkl").write_bytes(pickle.dumps({"imlist": images, "qimlist": queries, "gnd": gnd}, **options))
    return "gnd.pkl"


@pytest.mark.parametrize(
    ("convert", "protocol"),
    [(list, 2), (np.array, 2), (np.array, 4), (np.array, 5), (lambda rows: list(np.array(rows, ">i2")), 4)],
)
def test_revisited_oxford_has_three_setups(convert, protocol):
    made = make_index({f"im{n:02}.png": n % 2 for n in range(20)}, noise=2)
    cbir.write_index("imported.h5", made.paths, {"mine": made.vectors("gch")})
    paths, names = made.paths, [path[:-4] for path in made.paths]
    judged = [
        {"easy": [0, 2], "hard": [4, 6, 8], "junk": [10, 1]},
        {"easy": [1, 3, 5], "hard": [], "junk": [0]},
    ]
    results = evaluate(
        cbir.open_index("imported.h5"), revisited(names[:2], names[2:], judged, convert, protocol=protocol)
    )
    setups = {"easy": ["easy"], "medium": ["easy", "hard"], "hard": ["hard"]}
    for result, (setup, kinds) in zip(results, setups.items(), strict=True):
        assert (result.protocol, result.queries) == (f"revisited-{setup}", 1 if setup == "hard" else 2)
        for at in range(result.queries):
            relevant = {paths[2 + row] for kind in kinds for row in judged[at][kind]}
            junk = {paths[2 + row] for rows in judged[at].values() for row in rows} - relevant
            hits = hits_of(made, paths[at], relevant, {*paths[2:]} - junk)
            precisions = np.cumsum(hits) / np.arange(1, len(hits) + 1)
            area = np.trapezoid([1, *precisions], [0, *np.cumsum(hits) / hits.sum()])
            assert result.per_query["mAP"][at] == pytest.approx(area)
            assert result.per_query["mP@20"][at] == pytest.approx(precisions[hits][-1])


def test_revisited_oxford_crops_its_queries():
    query = Image.new("RGB", (16, 8), "blue")
    query.paste("red", (0, 0, 4, 8))
    query.save("query.png")
    make_picture("red.png", (255, 0, 0))
    make_picture("blue.png", (0, 0, 255))
    cbir.build_index(".", "cbir.h5", ["gch"], jobs=1)
    file = revisited(["query"], ["blue", "red"], [{"easy": [1], "hard": [0], "junk": []}])
    medium = evaluate(cbir.open_index("cbir.h5"), file)[1]
    assert medium.worst[0].retrieved == [("red.png", True), ("blue.png", True)]


def test_the_classic_oxford_pickle_scores_as_oxfords_own_files_do():
    made = make_index({f"im{n:02}.png": n % 2 for n in range(20)}, noise=2)
    cbir.write_index("imported.h5", made.paths, {"mine": made.vectors("gch")})
    index, names = cbir.open_index("imported.h5"), [path[:-4] for path in made.paths]
    judged = [{"ok": [0, 2, 4, 6], "junk": [8, 3]}, {"ok": [1, 3, 5], "junk": [0]}]
    Path("gt").mkdir()
    for number, each in enumerate(judged):
        put(f"gt/q{number}_query.txt", f"{names[number]} 0 0 4.4 8")
        for kind, rows in [("good", each["ok"]), ("ok", []), ("junk", each["junk"])]:
            put(f"gt/q{number}_{kind}.txt", *(names[row] for row in rows))
    (pickled,), (listed,) = (
        evaluate(index, revisited(names[:2], names, judged, np.array)),
        evaluate(index, "gt"),
    )
    assert (pickled.protocol, pickled.truth, pickled.measures) == ("oxford", listed.truth, listed.measures)


class Harmful:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps({"imlist": Harmful()}),
        pickle.dumps({"imlist": np.array([Harmful()])}),
        pickle.dumps({"imlist": ["a"], "qimlist": ["a"], "gnd": [{"bbx": [0, 0, 1, 1], "easy": [-1]}]}),
        pickle.dumps([1, 2, 3]),
        pickle.dumps({"imlist": []})[:-4],
        b"a.png b.png",
    ],
)
def test_a_pickle_runs_no_code_and_a_wrong_one_is_refused(content):
    Path("gnd.pkl").write_bytes(content)
    with pytest.raises(CbirError, match="as Oxford's"):
        evaluate(make_index({"a.png": 0}), "gnd.pkl")
    assert not Path("ran").exists()
