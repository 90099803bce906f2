"""`cbir query`, `locate` and `methods`, and what all commands share."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from PIL import Image

import cbir
from cbir.cli import cli, run
from cbir.descriptors import FAMILIES
from cbir.metrics import METRICS

CBIR = [sys.executable, "-m", "cbir"]


@pytest.fixture(autouse=True)
def in_samples(samples, sample_index, monkeypatch):
    monkeypatch.chdir(samples)
    monkeypatch.setenv("CBIR_INDEX", str(sample_index))


@pytest.fixture
def out(capsys):
    def printed(*arguments):
        assert run([str(argument) for argument in arguments]) == 0
        return capsys.readouterr().out

    return printed


def test_every_format_says_the_same(out):
    hits = cbir.open_index().search("100.jpg", k=3)
    asked = "query", "100.jpg", "-k", "3"
    objects = [{"query": "100.jpg", "rank": rank, **hit._asdict()} for rank, hit in enumerate(hits, 1)]
    assert [json.loads(line) for line in out(*asked, "-f", "jsonl").splitlines()] == objects
    assert list(csv.DictReader(io.StringIO(out(*asked, "-f", "csv")))) == [
        {k: str(v) for k, v in each.items()} for each in objects
    ]
    assert out(*asked, "-f", "paths") == "".join(f"{hit.path}\n" for hit in hits)
    assert out(*asked, "-0") == "".join(f"{hit.path}\0" for hit in hits)
    assert out(*asked, "-f", "trec").splitlines() == [
        f"100.jpg Q0 {hit.path} {n + 1} {3 - n} blend/cosine" for n, hit in enumerate(hits)
    ]
    assert out(*asked).splitlines()[1].split() == ["1", f"{hits[0].distance:.4f}", hits[0].path]


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (
            "100.jpg -d hsv166+lbp -m chi2 --fusion raw",
            {"method": "hsv166+lbp", "metric": "chi2", "fusion": "raw"},
        ),
        ("100.jpg --region 10,20,90,80 --include-self", {"region": (10, 20, 90, 80), "include_self": True}),
        ("100.jpg --region 10%,0,50%,100%", {"region": ("10%", 0, "50%", "100%")}),
        ("100.jpg --at 5,6 --max-distance 0.4", {"at": (5, 6), "max_distance": 0.4}),
        ("100.jpg --mask 101.jpg --rerank expand", {"mask": "101.jpg", "rerank": "expand"}),
        ("100.jpg --like 1.jpg --unlike 2.jpg --under .", {"like": ["1.jpg"], "unlike": ["2.jpg"]}),
        ("--color red:1,navy", {"image": None, "color": "red:1,navy"}),
        ("--like 1.jpg --like 2.jpg", {"image": None, "like": ["1.jpg", "2.jpg"]}),
    ],
)
def test_options_reach_the_library(out, tmp_path, arguments, options):
    hits = cbir.open_index().search(**{"image": "100.jpg", **options})
    assert hits
    assert out("query", *arguments.split(), "-f", "paths", "--sheet", tmp_path / "a.png").split() == [
        hit.path for hit in hits
    ]
    with Image.open(tmp_path / "a.png") as sheet:
        assert sheet.width > 500


def test_an_unreadable_query_costs_no_other(capsys):
    assert run(["query", "0.jpg", "typo.jpg", "100.jpg", "-k1", "-fjsonl"]) == 1
    printed = capsys.readouterr()
    assert [json.loads(line)["query"] for line in printed.out.splitlines()] == ["0.jpg", "100.jpg"]
    assert printed.err == "error: cannot read typo.jpg: No such file or directory\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("query 0.jpg -k 0", 2, "-k"),
        ("query", 2, "give an image"),
        ("query 0.jpg -d hsv16", 2, "did you mean 'hsv166'"),
        ("query 0.jpg -m cosin", 2, "did you mean 'cosine'"),
        ("query 0.jpg -d gist", 1, "cbir index -i"),
        ("query 0.jpg -i typo.h5", 1, "no index at typo.h5"),
        ("query 0.jpg -i 1.jpg", 1, "not a cbir index"),
        ("query ../make.py", 1, "not a picture"),
        ("query 0.jpg --region 1,2,3", 2, "X,Y,W,H"),
        ("query 0.jpg -0 -f csv", 2, "-f paths"),
        ("query 0.jpg --sheet 1.jpg", 2, "will not replace"),
        ("locate 0.jpg typo.jpg", 1, "cannot read typo.jpg"),
        ("qery", 2, "did you mean 'query'"),
        ("query 0.jpg -d blend -d lbp", 2, "joined by +"),
        ("eval -g corel -i a.h5 -i b.h5", 2, "give -i once"),
    ],
)
def test_bad_input_gets_one_line(capsys, arguments, status, message):
    assert run(arguments.split()) == status
    printed = capsys.readouterr()
    assert not printed.out
    assert printed.err.count("\n") == 1
    assert message in printed.err


def test_the_image_may_come_from_stdin():
    done = subprocess.run(
        [*CBIR, "query", "-", "-k1", "-0"], input=Path("7.jpg").read_bytes(), capture_output=True
    )
    assert (done.returncode, done.stdout) == (0, b"7.jpg\0")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["query", "-k99", *[f"{n}.jpg" for n in range(10)] * 9], 0),
        (["eval", "-gcorel", "--per-query", "--fail-under", "mAP=1"], 3),
    ],
)
def test_a_closed_pipe_is_silent_and_hides_no_missed_bar(arguments, status):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*CBIR, *arguments], stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == status
    assert "rror" not in done.stderr


def test_a_plain_query_imports_nothing_heavy(tmp_path):
    outside = shutil.copy("0.jpg", tmp_path)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *CBIR[1:], "query", outside], capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "h5py" in imported
    assert not imported & {
        "scipy",
        "tqdm",
        "jinja2",
        "rich",
        "filelock",
        "pillow_heif",
        "ot",
        "onnxruntime",
        "multiprocessing",
    }


def test_locate(out, tmp_path):
    scene = Image.open("100.jpg").resize((300, 200))
    scene.paste("lime", (200, 40, 240, 80))
    scene.save(tmp_path / "scene.png")
    Image.new("RGB", (9, 9), "lime").save(tmp_path / "model.png")
    found = json.loads(
        out(
            "locate",
            tmp_path / "model.png",
            tmp_path / "scene.png",
            "-fjsonl",
            "--heat-map",
            tmp_path / "heat.png",
        )
    )
    assert (found["x"], found["y"]) == pytest.approx((220, 60), abs=2)
    heat = Image.open(tmp_path / "heat.png").convert("L")
    assert heat.getpixel((220, 60)) > heat.getpixel((50, 150)) + 100


def test_methods_lists_everything(out):
    listing = out("methods")
    assert all(re.search(rf"^  {name}\s", listing, re.MULTILINE) for name in [*FAMILIES, *METRICS])
    assert "Invariant to: intensity change" in listing
    assert len(out("methods", "-f", "jsonl").splitlines()) == len(FAMILIES) + len(METRICS)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("du", "duplicates"),
        ("query -d lbp+hs", "lbp+hsv166"),
        ("eval -d rgb/chi", "rgb/chi2"),
        ("query -m hel", "hellinger"),
    ],
)
def test_completion(typed, offered):
    environment = {
        **os.environ,
        "_CBIR_COMPLETE": "bash_complete",
        "COMP_WORDS": f"cbir {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert (
        subprocess.run(CBIR, env=environment, capture_output=True, text=True).stdout == f"plain,{offered}\n"
    )


def test_version(out):
    assert out("--version") == f"cbir {cbir.__version__}\n"


@pytest.mark.parametrize("name", cli.list_commands(click.Context(cli)))
def test_each_command_has_an_example(out, name):
    assert re.search(rf"^ +(\S.*\| )?cbir {name}\b", out(name, "--help"), re.MULTILINE)


def test_the_help_lists_each_command_under_its_job(out):
    sections = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", out("--help"), re.MULTILINE))
    assert re.findall(r"^  (\w+)", sections["Clean up"], re.MULTILINE) == ["duplicates", "diff"]
    listed = re.findall(r"^  (\w+)", "".join(sections.values()), re.MULTILINE)
    assert sorted(listed) == sorted(cli.list_commands(click.Context(cli)))
