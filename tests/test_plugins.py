"""Users' own descriptors and metrics. Loading one changes the registries, so each command has its own process."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from photo_kit import CBIR, cli, contents, fill, names, photo, put, scratch, update  # noqa: F401

from cbir import plugins
from cbir.descriptors import FAMILIES, Descriptor
from cbir.store.contents import DescriptorInfo
from cbir.store.reader import read_index

MANUAL = (Path(__file__).parents[1] / "docs/extending.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL))
FRAGILE = """
import os, numpy as np, cbir

@cbir.descriptor("fragile", metric="l1")
def fragile(picture):
    if picture.width == 17 and not os.path.exists("mended"):
        return 1 / 0
    return np.asarray(picture.image).mean((0, 1))
"""


def run(*arguments, status=0, **environment):
    done = subprocess.run([*CBIR, *arguments], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def vectors(name):
    return read_index("cbir.h5").matrix(name).values.T


def means(count):
    return np.array([np.asarray(photo(seed)).mean((0, 1)) for seed in range(count)])


def test_the_manual_s_descriptor_with_its_plug_in_and_without(capsys):
    Path("mine.py").write_text(EXAMPLES["mine.py"]), fill("p/a", 2), fill("p/b", 2, first=2)
    run("--plugin", "mine.py", "index", "p", "-d", "mean", "-j", "2")
    assert vectors("mean") == pytest.approx(means(4), abs=1)

    assert cli("eval", "-g", "folders", "-f", "jsonl") == 0
    assert json.loads(capsys.readouterr().out)["method"] == "mean/l1"
    Path("p/a/000.jpg").rename("p/a/renamed.jpg")
    assert update().moved == 1
    put("p/b/new.jpg", 9)
    assert (cli("index", "--strict"), cli("query", "p/b/new.jpg")) == (1, 1)
    assert capsys.readouterr().err.count("the plug-in mine.py, which is not loaded") == 2

    before = contents()
    Path("mine.py").write_text(EXAMPLES["mine.py"].replace("resample=4))", "resample=4)) / 2"))
    refusal = run("index", status=1, CBIR_PLUGINS="mine.py")
    assert "another version of the plug-in" in refusal and "`cbir --plugin FILE_OR_MODULE index" in refusal
    assert "another version of the plug-in" in run("eval", "-g", "folders", status=1, CBIR_PLUGINS="mine.py")
    assert contents() == before
    Path("mine.py").write_text(EXAMPLES["mine.py"] + "\n# Only a comment has changed.\n")
    run("index", CBIR_PLUGINS="mine.py")
    assert len(names()) == 5


def test_the_manual_s_onnx_model():
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        "pool (float[1, 3, 224, 224] pixels) => (float[1, 3, 1, 1] out) { out = GlobalAveragePool(pixels) }"
    )
    os.mkdir("net"), onnx.save(model, "net/resnet.onnx"), fill("p", 3)
    Path("net/resnet.py").write_text(EXAMPLES["resnet.py"])
    run("--plugin", "net/resnet.py", "index", "p", "-d", "resnet")
    normalised = (means(3) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert vectors("resnet") == pytest.approx(normalised, abs=0.03)


def test_an_installed_package_adds_the_manual_s_descriptor_and_metric():
    Path("site/mine-1.dist-info").mkdir(parents=True), fill("p", 2)
    for name in "mine.py", "lorentzian.py":
        Path("site", name).write_text(EXAMPLES[name] + "print('What this prints is no result.')")
    Path("site/mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("site/mine-1.dist-info/entry_points.txt").write_text("[cbir]\none = mine\ntwo = lorentzian\n")
    site = {"PYTHONPATH": os.pathsep.join([os.path.abspath("site"), os.environ.get("PYTHONPATH", "")])}
    run("index", "p", "-d", "mean", **site)
    hit = json.loads(run("query", "p/000.jpg", "-m", "lorentzian:scale=2", "-f", "jsonl", **site))
    assert hit["distance"] == pytest.approx(np.log1p(2 * np.abs(np.subtract(*vectors("mean")))).sum())
    listed = " ".join(run("methods", **site).split())
    assert "From the plug-in mine. Parameters: cells=1" in listed and "lorentzian Σ ln" in listed


def test_a_descriptor_that_raises_stops_the_run_and_costs_no_row():
    Path("fragile.py").write_text(FRAGILE), fill("p", 3), photo(9, (17, 9)).save("p/odd.png")
    update("p")
    before = contents()
    errors = run("--plugin", "fragile.py", "index", "-d", "fragile", status=1)
    assert 'fragile.py", line 7, in fragile\n    return 1 / 0' in errors
    assert errors.endswith(
        "error: the descriptor fragile failed on p/odd.png: ZeroDivisionError: division by zero\n"
    )
    assert contents() == before
    Path("mended").touch()
    run("--plugin", "fragile.py", "index", "-d", "fragile")
    assert vectors("fragile").shape == (4, 3)


@pytest.mark.parametrize(
    ("plugin", "source", "status", "message"),
    [
        ("absent.py", None, 2, "cannot read the plug-in absent.py"),
        ("absent", None, 2, "there is no plug-in absent"),
        ("broken.py", "def (", 1, "cannot load the plug-in broken.py: SyntaxError"),
        ("taken.py", FRAGILE.replace('"fragile"', '"blend"'), 2, "'blend' is taken"),
    ],
)
def test_a_bad_plug_in_gets_a_clear_error(plugin, source, status, message, capsys):
    if source:
        Path(plugin).write_text(source)
    assert cli("--plugin", plugin, "methods") == status
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_a_plug_in_that_is_mended_or_dropped_describes_everything_again():
    def define(body):
        header = "import sys, cbir\n@cbir.descriptor('m', metric='l1')\ndef m(picture):\n"
        Path("m.py").write_text(f"{header}    return {body}")

    fill("p", 3), photo(9, (17, 9)).save("p/odd.png")
    define("sys.exit('no model') if picture.width == 17 else [picture.width == 48]")
    assert "SystemExit: no model" in run("--plugin", "m.py", "index", "p", "-d", "m", "-j", "1", status=1)
    define("[2 * (picture.width == 48)]")
    run("--plugin", "m.py", "index", "p", "-d", "m")
    assert (vectors("m").ravel().tolist(), os.path.exists("cbir.h5.checkpoint")) == ([2, 2, 2, 0], False)
    define("[3 * (picture.width == 48)]")
    run("--plugin", "m.py", "index", "--drop", "m", "-d", "m")
    assert vectors("m").ravel().tolist() == [3, 3, 3, 0]


@pytest.mark.parametrize(
    ("declared", "body", "status", "message"),
    [
        ("metric='l1', size=256", "picture.image.getpixel((200, 150))", 0, ""),
        ("metric='l1'", "1 / 0", 1, "error: the descriptor m failed on a test picture: ZeroDivisionError"),
        ("metric='cosin'", "[1]", 2, "did you mean 'cosine'"),
    ],
)
def test_a_descriptor_is_tried_at_its_own_size_before_any_photo(declared, body, status, message):
    Path("m.py").write_text(f"import cbir\n@cbir.descriptor('m', {declared})\ndef m(picture): return {body}")
    photo(0, (256, 256)).save("a.png")
    assert message in run("--plugin", "m.py", "index", "a.png", "-d", "m", status=status)
    assert os.path.exists("cbir.h5") == (status == 0)


def test_a_plug_in_named_after_the_command_is_told_where_to_go(capsys):
    assert cli("index", "--plugin", "mine.py") == 2
    assert "before the command" in capsys.readouterr().err


def test_a_plug_in_is_not_checked_again_for_each_batch():
    Path("m.py").write_text(
        "import cbir\n@cbir.descriptor('m', metric='l1')\ndef m(picture):\n"
        "    print(picture.width, file=open('calls', 'a'))\n    return [1]"
    )

    def checks(folder, count):
        fill(folder, count), Path("calls").write_text("")
        run("--plugin", "m.py", "index", folder, "-d", "m", "-j", "1", "-i", f"{folder}.h5")
        return len(Path("calls").read_text().split()) - count

    assert checks("one", 1) == checks("many", 16)


@pytest.fixture
def described():
    """What an index would store about a plug-in whose function returns an expression of the pixels `x`."""

    def describe(body, size=128):
        Path("edited.py").write_text(
            f"import cbir, numpy as np\n@cbir.descriptor('edited', metric='l1', size={size})\n"
            f"def edited(picture):\n    x = np.asarray(picture.image, float)\n    return {body}"
        )
        plugins.load_plugin("edited.py")
        return DescriptorInfo.of(Descriptor("edited"), 128)

    yield describe
    del FAMILIES["edited"]


MEAN, BLIND = "x.mean((0, 1))", "[float(x.min() == 77)]"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (MEAN, f"{MEAN}[::-1]"),
        (MEAN, f"{MEAN} * 0"),
        (MEAN, f"{MEAN} / 255"),
        (MEAN, "np.random.rand(3)"),
        (MEAN, "x[:96].mean((0, 1))"),  # Wrong only for upright pictures,
        (MEAN, f"{MEAN} * (x.mean() > 60)"),  # or for dark ones.
        (f"{MEAN} + 1e5", f"{MEAN}[::-1] + 1e5"),
        ("x[::4, ::4].std((0, 1))", "x[1::4, 1::4].std((0, 1))"),
        (BLIND, BLIND.replace("77", "78")),
        (f"{MEAN} + np.random.rand(3)", "np.random.rand(3)"),
    ],
)
def test_a_broken_descriptor_is_told_from_the_one_that_made_the_index(described, before, after):
    stored = described(before)
    assert stored.is_compatible(described(f"({before})  # Only a comment."))
    assert not stored.is_compatible(described(after))


def test_rounding_and_the_four_numbers_of_release_2_0_are_no_change(described):
    stored = described(MEAN)
    assert stored.is_compatible(described(f"{MEAN} * (1 + 1e-6)"))
    assert stored._replace(signature=stored.signature[:4]).is_compatible(stored)


def test_what_a_plug_in_prints_is_no_result():
    Path("loud.py").write_text(
        "import atexit, os, sys, click, cbir\n"
        "def shout(when):\n"
        "    print(when), os.write(1, b'from C\\n'), click.echo('by click')\n"
        "    sys.stdout.buffer.write(b'as bytes\\n'), os.write(sys.stdout.fileno(), b'by number\\n')\n"
        "shout('loading'), atexit.register(shout, 'leaving')\n"
        "@cbir.descriptor('loud', metric='noisy')\n"
        "def loud(picture): return shout('describing') or picture.image.getpixel((0, 0))\n"
        "@cbir.metric('noisy')\n"
        "def noisy(query, vectors): return shout('measuring') or abs(vectors - query).sum(axis=1)"
    )
    fill("p/a", 2), fill("p/b", 2, first=2), put("new.jpg", 9)
    assert not run("--plugin", "loud.py", "index", "p", "-d", "loud", "-j", "2")
    for command in ["query", "new.jpg"], ["eval", "-g", "folders"]:
        done = subprocess.run(
            [*CBIR, "--plugin", "loud.py", *command, "-f", "jsonl"], capture_output=True, text=True
        )
        assert [json.loads(line) for line in done.stdout.splitlines()]
        assert {"loading", "describing", "measuring", "leaving"} <= {*done.stderr.splitlines()}
        assert {"from C", "by click", "as bytes", "by number"} <= {*done.stderr.splitlines()}
