import csv
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import pytrec_eval
from evaluation_sets import class_qrels, make_index

import cbir
from cbir import cli

CLASSES = {f"photos/{label}/a b{n}.png": label for label in ["=cats", "dogs", "o|wls"] for n in range(12)}


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CBIR_INDEX", raising=False)
    return make_index(CLASSES)


def run(*arguments, status=0):
    with redirect_stdout(StringIO()) as stdout, redirect_stderr(StringIO()) as stderr:
        truth = [] if "-g" in arguments else ["-g", "folders"]
        assert cli.run(["eval", *truth, *arguments]) == status, stderr.getvalue()
    return SimpleNamespace(stdout=stdout.getvalue(), stderr=stderr.getvalue())


def objects(*arguments):
    return [json.loads(line) for line in run("-f", "jsonl", *arguments).stdout.splitlines()]


def test_the_table_compares_every_stored_descriptor_and_states_its_protocol():
    header, *rows = (line.split() for line in run("-k", "5", "--measure", "mrr,ndcg@3").stdout.splitlines())
    assert header[:8] == ["method", "protocol", "queries", "P@5", "R@5", "mAP", "MRR", "nDCG@3"]
    for row, record in zip(rows, objects(), strict=True):
        assert [*row[:3], row[5]] == [record["method"], "folders", "36", f"{record['mAP']:.4f}"]
    assert [len(row) for row in rows] == [8, 11]


def test_jsonl_carries_every_measure(index):
    first, second = objects("-k", "5")
    expected = cbir.evaluate(index, "folders", k=5)
    assert first.items() >= expected[0].measures.items()
    assert first.keys() >= {"P@5", "R@5", "F1@5", "fallout@5", "nDCG@5", "MRR", "ANMRR", "iP@1.0"}
    assert second["comparison"] == expected[1].comparison._asdict()


def test_details_average_to_the_summary():
    (summary,) = objects("-d", "gch")
    for flag, key, count in [("--per-query", "query", 36), ("--per-class", "class", 3)]:
        details = objects("-d", "gch", flag)
        assert len({detail[key] for detail in details}) == count
        assert sum(detail["mAP"] for detail in details) / count == pytest.approx(summary["mAP"])


def test_class_names_stay_text():
    rows = csv.DictReader(run("-d", "gch", "--per-class", "-f", "csv").stdout.splitlines())
    assert [row["class"] for row in rows] == ["'=cats", "dogs", "o|wls"]
    by_class, summary = run("--per-class", "-f", "markdown").stdout.split("\n\n")
    assert "| o\\|wls |" in by_class
    assert summary.startswith("| method | protocol | queries |")


def test_trec_eval_scores_the_run_as_we_do():
    exported = pytrec_eval.parse_run(run("-d", "gch", "-f", "trec").stdout.splitlines())
    exported = {
        unquote(q): {unquote(path): score for path, score in hits.items()} for q, hits in exported.items()
    }
    scores = pytrec_eval.RelevanceEvaluator(class_qrels(CLASSES), {"map"}).evaluate(exported)
    ours = {record["query"]: record["mAP"] for record in objects("-d", "gch", "--per-query")}
    assert ours == pytest.approx({query: score["map"] for query, score in scores.items()})


def test_a_run_uses_the_names_of_its_qrels():
    Path("qrels").write_text("dogs/a%20b0 0 dogs/a%20b1 1\ndogs/a%20b0 0 dogs/a%20b2 1\n")
    exported = pytrec_eval.parse_run(run("-g", "qrels", "-d", "gch", "-f", "trec").stdout.splitlines())
    qrels = pytrec_eval.parse_qrel(Path("qrels").read_text().splitlines())
    (score,) = pytrec_eval.RelevanceEvaluator(qrels, {"map"}).evaluate(exported).values()
    assert score["map"] == pytest.approx(objects("-g", "qrels", "-d", "gch")[0]["mAP"])


def test_a_metric_passes_over_descriptors_that_it_does_not_suit():
    cbir.build_index("photos", "real.h5", descriptors=["gch", "moments"])
    result = run("-i", "real.h5", "-m", "chi2")
    assert "moments" in result.stderr
    assert "moments" not in result.stdout
    run("-i", "real.h5", "-m", "chi2", "-d", "gch", "-d", "moments", status=2)


@pytest.mark.parametrize(
    ("bar", "offset", "status"),
    [("P@7", 0, 0), ("P@7", 0.001, 3), ("ANMRR", 0.001, 0), ("ANMRR", -0.001, 3), ("fallout@7", -0.001, 3)],
)
def test_fail_under(bar, offset, status):
    value = objects("-d", "gch", "-k", "7")[0][bar] + offset
    result = run(
        "-d", "gch", "--fail-under", "map=0", "--fail-under", f"{bar.lower()}={value}", status=status
    )
    assert bar in result.stdout
    assert (bar in result.stderr) == bool(status)


def test_a_bar_may_name_its_method():
    good, poor = sorted(objects(), key=lambda record: -record["mAP"])
    bar = f"mAP={(good['mAP'] + poor['mAP']) / 2}"
    run("--fail-under", bar, status=3)
    for record, status in (good, 0), (poor, 3):
        for method in record["method"], record["method"].partition("/")[0]:
            run("--fail-under", f"{method}:{bar}", status=status)
    assert "hist:space=lab has a bar, but" in run("--fail-under", "hist:space=lab:mAP=0", status=3).stderr


def test_a_method_that_is_no_longer_scored_fails_the_baseline():
    Path("base.jsonl").write_text(run("-f", "jsonl").stdout)
    run("--baseline", "base.jsonl")
    assert "no longer scored" in run("-d", "gch", "--baseline", "base.jsonl", status=3).stderr


def test_classes_are_tabled_by_method():
    header, *rows = (line.split() for line in run("--per-class").stdout.split("\n\n")[0].splitlines())
    shown = {
        (row[0], method): cell for row in rows for method, cell in zip(header[-2:], row[2:], strict=True)
    }
    assert shown == {(each["class"], each["method"]): f"{each['mAP']:.4f}" for each in objects("--per-class")}


def test_options_say_what_a_table_is():
    Path("t.csv").write_text("query,match,class\ndogs/a b0,dogs/a b1,1\ndogs/a b0,dogs/a b2,0")
    assert "--truth-column" in run("-g", "t.csv", status=1).stderr
    expected = objects("-g", "t.csv", "--truth-form", "pairs")
    assert objects("-g", "t.csv", "--truth-column", "grade=class") == expected
    assert objects("-g", "t.csv", "--truth-column", "note=3") != expected
    assert "did you mean 'grade'" in run("-g", "t.csv", "--truth-column", "grad=3", status=2).stderr


def save_baseline(**changes):
    (record,) = objects("-d", "gch")
    record |= {key: change(record[key]) for key, change in changes.items()}
    Path("base.jsonl").write_text(json.dumps(record))


def test_a_baseline_allows_a_drop_within_the_tolerance():
    save_baseline()
    assert "hsv166" in run("--baseline", "base.jsonl").stderr
    assert "has no hit@3 in base.jsonl" in run("--baseline", "base.jsonl", "--measure", "hit@3").stderr
    save_baseline(mAP=lambda score: score + 0.05)
    assert "-0.0500" in run("--baseline", "base.jsonl", "--tolerance", "0.06").stdout
    assert "worse by 0.05" in run("--baseline", "base.jsonl", "--tolerance", "0.04", status=3).stderr
    save_baseline(ANMRR=lambda score: score - 0.05)
    run("--baseline", "base.jsonl", "--measure", "ANMRR", status=3)


@pytest.mark.parametrize(
    ("key", "value", "status", "message"),
    [
        ("method", "ccv", 3, "ccv is in base.jsonl, but is no longer scored"),
        ("protocol", "corel", 1, "is scored as corel"),
        ("mAP", None, 1, "not a number"),
        ("mAP", float("nan"), 3, "from nan"),
        ("queries", 5, 0, "had 5 queries"),
        ("size", 99, 1, "another working size (99"),
        ("truth", "0", 1, "another ground truth"),
    ],
)
def test_a_baseline_that_does_not_compare_is_not_passed_in_silence(key, value, status, message):
    save_baseline(**{key: lambda _: value})
    assert message in run("--baseline", "base.jsonl", status=status).stderr


def test_a_baseline_compares_only_the_same_settings():
    Path("base.jsonl").write_text(run("-d", "gch", "--rerank", "expand", "-f", "jsonl").stdout)
    assert "--rerank expand" in run("-d", "gch", "--baseline", "base.jsonl", status=3).stderr
    run("-d", "gch", "--rerank", "expand", "--fusion", "raw", "--baseline", "base.jsonl", status=3)
    both = ["-d", "gch", "--rerank", "none", "--rerank", "expand"]
    assert "is not checked" in run(*both, "--baseline", "base.jsonl").stderr
    Path("base.jsonl").write_text(run(*both, "-f", "jsonl").stdout)
    rows = csv.DictReader(run(*both, "--baseline", "base.jsonl", "-f", "csv").stdout.splitlines())
    assert [(row["rerank"], float(row["mAP vs baseline"])) for row in rows] == [("none", 0), ("expand", 0)]


def test_the_ground_truths_hash_follows_its_meaning_and_not_its_form_or_place(tmp_path, monkeypatch):
    def hashed(truth):
        return cbir.evaluate(cbir.open_index("cbir.h5"), truth, "gch")[0].truth

    lists = {query: list(relevant) for query, relevant in reversed(class_qrels(CLASSES).items())}
    original = hashed("folders")
    assert hashed(CLASSES) == hashed(lists) == original
    first, *_ = CLASSES
    assert hashed(CLASSES | {first: "dogs"}) != original
    assert hashed(lists | {first: dict.fromkeys(lists[first], 2)}) != original
    (tmp_path / "moved").mkdir()
    monkeypatch.chdir(tmp_path / "moved")
    make_index(CLASSES)
    assert hashed("folders") == original


def test_re_rankings_are_compared_with_an_interval():
    plain, expanded = objects("-d", "hsv166", "--rerank", "none", "--rerank", "expand")
    assert [plain] == objects("-d", "hsv166")
    assert expanded["mAP"] == objects("-d", "hsv166", "--rerank", "expand")[0]["mAP"]
    comparison = expanded["comparison"]
    assert comparison["low"] < expanded["mAP"] - plain["mAP"] < comparison["high"]


def test_settings_reach_the_search_and_are_stated():
    (usual,) = objects("-d", "gch+hsv166")
    for option, value in [("fusion", "raw"), ("rerank", "expand")]:
        (changed,) = objects("-d", "gch+hsv166", f"--{option}", value)
        assert (usual.get(option), changed[option]) == (None, value)
        assert changed["mAP"] != usual["mAP"]


def test_feedback_prints_both_sides():
    plain, helped = objects("-d", "hsv166", "--feedback", "1")
    assert (plain["feedback"], helped["feedback"]) == (0, 1)
    assert helped["comparison"]["difference"] == pytest.approx(helped["mAP"] - plain["mAP"])


def test_reports_are_written_even_when_a_bar_is_missed():
    run("--html", "report.html", "--plot", "curves.svg", "--fail-under", "mAP=2", status=3)
    assert "hsv166" in Path("report.html").read_text()
    assert "hsv166" in Path("curves.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-g folders -g corel", "give -g once"),
        ("--label class", "has none"),
        ("-k 0", "each k"),
        ("-k ten", "whole numbers"),
        ("--fail-under mAPP=0.5", "did you mean 'mAP'"),
        ("--fail-under 0.5", "P@20=0.6"),
        ("--fail-under mAP=nan", "P@20=0.6"),
        ("--tolerance 0.1", "needs --baseline"),
        ("--baseline cbir.h5 --tolerance nan", "0 or more"),
        ("-f trec", "one method"),
        ("-f csv --per-query --per-class", "one kind of row"),
        ("--html cbir.h5", ".html"),
        ("--html nowhere/report.html", "no folder nowhere"),
        ("--plot curves.pdf", ".svg"),
        ("-g truth.html --html ./truth.html", "will not replace"),
        ("-i index.svg --plot index.svg", "will not replace"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(arguments, message):
    result = run(*arguments.split(), status=2)
    assert message in result.stderr
    assert not result.stdout


def test_a_missing_extra_is_named_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = run("--plot", "curves.svg", status=1)
    assert "[plot]" in result.stderr
    assert not result.stdout


def test_hsv166_on_corel(shared_data):
    cbir.build_index(shared_data / "corel1k", "corel.h5", descriptors=["hsv166"], jobs=1)
    (record,) = objects("-i", "corel.h5", "-g", "corel")
    assert (record["queries"], record["mAP"], record["P@20"]) == pytest.approx((1000, 0.49, 0.65), abs=0.02)
