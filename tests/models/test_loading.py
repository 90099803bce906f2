"""Folders, downloads and the cache, tried with the smaller model."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_kit import downloaded, need_extra
from PIL import Image

import cbir
from cbir.descriptors import Descriptor
from cbir.errors import CbirError
from cbir.images.decode import load
from cbir.models import runtime
from cbir.models.dinov2 import DINOV2
from cbir.models.folders import folder_of
from cbir.models.siglip2 import SIGLIP2

PROGRAM = """
import os, sys, cbir, numpy as np
from cbir.descriptors import Descriptor
dinov2 = Descriptor("dinov2")
try:
    {}
except cbir.CbirError as error:
    sys.exit(str(error))
"""
PIXELS = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)


def run(statements, **environment):
    """Run in a new process, as a user's next command would."""
    command = [sys.executable, "-c", PROGRAM.format(statements)]
    changed = {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, env=os.environ | changed, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def published(own_cache):
    """The hub's folder, already converted."""
    folder = downloaded(DINOV2)
    runtime.load(DINOV2)
    return folder


@pytest.fixture
def folder(published, tmp_path):
    """A user's copy of the model."""
    copy = shutil.copytree(published, tmp_path / "my weights")
    yield copy
    shutil.rmtree(copy)


def identity(folder):
    return Descriptor("dinov2", (str(folder),)).weights


def retune(folder, change, *names):
    from safetensors.numpy import load_file, save_file

    tensors = load_file(folder / "model.safetensors")
    save_file(tensors | {name: change(tensors[name]) for name in names}, folder / "model.safetensors")


def reconfigure(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def labelled(folder, model_type):
    """A folder that claims to hold a model, with empty weights."""
    folder.mkdir()
    for name in SIGLIP2.files:
        (folder / name).touch()
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    return folder


def test_each_model_finds_its_own_folder(tmp_path, monkeypatch):
    dino, siglip = labelled(tmp_path / "a", "dinov2"), labelled(tmp_path / "b", "siglip")
    monkeypatch.setenv("CBIR_DINOV2", "overridden")
    monkeypatch.setenv("CBIR_SIGLIP2", "")
    for given in (dino, siglip), (siglip, dino, siglip):
        assert [folder_of(model, given) for model in (DINOV2, SIGLIP2)] == [dino, siglip]
    assert folder_of(SIGLIP2, (dino,)) is None
    monkeypatch.setenv("CBIR_SIGLIP2", str(siglip))
    assert folder_of(SIGLIP2, (dino,)) == siglip


def test_two_folders_of_one_model_are_refused(tmp_path):
    with pytest.raises(CbirError, match=r"a and .*b each hold dinov2"):
        folder_of(DINOV2, tuple(labelled(tmp_path / name, "dinov2") for name in "ab"))


def test_a_wrong_folder_never_falls_back_to_the_hub(tmp_path, monkeypatch):
    with pytest.raises(CbirError, match="nowhere: it is not a folder"):
        folder_of(SIGLIP2, (tmp_path / "nowhere",))
    with pytest.raises(CbirError, match="model_type is 'clip', not 'siglip'"):
        folder_of(SIGLIP2, (labelled(tmp_path / "a", "clip"),))
    monkeypatch.setenv("CBIR_SIGLIP2", str(labelled(tmp_path / "b", "dinov2")))
    with pytest.raises(CbirError, match="model_type is 'dinov2', not 'siglip'"):
        folder_of(SIGLIP2, ())


def test_the_identity_follows_the_numbers_and_not_the_file(folder, monkeypatch):
    retune(folder, np.negative, "embeddings.mask_token")  # The network does not use it.
    (folder / "config.json").write_text((folder / "config.json").read_text(), "utf-8-sig", newline="\r\n")
    earlier = Descriptor("dinov2", (str(folder),))
    assert earlier.weights == DINOV2.identity

    retune(folder, np.negative, "layernorm.weight", "layernorm.bias")
    assert identity(folder) != DINOV2.identity
    before = cbir.describe(PIXELS, "dinov2")
    np.testing.assert_array_equal(earlier(load(PIXELS, 256)), before, "a descriptor keeps its first weights")
    np.testing.assert_allclose(cbir.describe(PIXELS, "dinov2", weights=folder), -before, atol=1e-6)
    monkeypatch.setenv("CBIR_DINOV2", str(folder))
    np.testing.assert_allclose(cbir.describe(PIXELS, "dinov2"), -before, atol=1e-6)


def test_dask_workers_use_the_folder(folder, tmp_path):
    distributed = pytest.importorskip("distributed")
    retune(folder, np.negative, "layernorm.weight", "layernorm.bias")
    Image.fromarray(PIXELS).save(photo := tmp_path / "photo.png")
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **addresses) as cluster:
        cbir.build_index(
            photo, tmp_path / "i.h5", "dinov2", weights=folder, scheduler=cluster.scheduler_address
        )
    with cbir.open_index(tmp_path / "i.h5") as index:
        np.testing.assert_allclose(index.vectors("dinov2")[0], -cbir.describe(photo, "dinov2"), atol=1e-6)


@pytest.mark.parametrize("named", [False, True])
def test_a_cached_model_needs_no_hub_and_no_conversion(published, tmp_path, monkeypatch, named):
    monkeypatch.setenv("CBIR_DINOV2", str(published) if named else "")
    assert runtime.load(DINOV2).identity == DINOV2.identity
    done = run(
        "cbir.describe(np.eye(9), 'dinov2'); print(*sys.modules)", HF_HUB_CACHE=tmp_path, HF_HUB_OFFLINE=1
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert not {"huggingface_hub", "onnx", "safetensors", "torch"} & set(done.stdout.split())


def test_registering_imports_nothing_heavy():
    modules = run("print(*sys.modules)").stdout.split()
    assert "cbir.models" in modules
    assert not {"cbir.models.runtime", "onnx", "onnxruntime", "sentencepiece"} & set(modules)


def test_simultaneous_first_runs_after_a_killed_one_agree(published, tmp_path):
    cache, expected = tmp_path / "cbir" / "dinov2", runtime.load(DINOV2).folder
    (cache / "partial").mkdir(parents=True)
    (cache / "partial" / "image-float32.onnx").write_text("cut sho")
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda _: run("print(dinov2.weights)", XDG_CACHE_HOME=tmp_path), range(2))
        assert [(done.stdout, done.stderr) for done in runs] == [(f"{DINOV2.identity}\n", "")] * 2
    made = {file.name: file.read_bytes() for file in (cache / expected.name).iterdir()}
    assert made == {file.name: file.read_bytes() for file in expected.iterdir()}
    assert not (cache / "partial").exists()


@pytest.mark.parametrize("offline", ["1", "0"])
def test_no_network_and_no_cached_model(tmp_path, offline):
    need_extra()
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        done = run(
            "dinov2.weights",
            CBIR_DINOV2="",
            XDG_CACHE_HOME=tmp_path,
            HF_HOME=tmp_path,
            HF_HUB_CACHE=tmp_path,
            HF_HUB_OFFLINE=offline,
            HF_ENDPOINT=f"http://127.0.0.1:{refusing.getsockname()[1]}",
            no_proxy="127.0.0.1",
        )
    (line,) = done.stderr.splitlines()
    assert line.startswith("cannot download facebook/dinov2-small")
    assert "--weights" in line


@pytest.mark.parametrize("module", ["onnxruntime", "onnx"])
def test_without_the_extra(tmp_path, module):
    done = run(f"sys.modules[{module!r}] = None; dinov2.weights", XDG_CACHE_HOME=tmp_path, CBIR_DINOV2="")
    (line,) = done.stderr.splitlines()
    assert "[neural]" in line


FAULTS = {
    "it has no config.json": lambda folder: (folder / "config.json").unlink(),
    "it has no model.safetensors": lambda folder: (folder / "model.safetensors").unlink(),
    "config.json is unreadable": lambda folder: (folder / "config.json").write_text("<html>"),
    "hidden_size is 768, not 384": lambda folder: reconfigure(folder, hidden_size=768),
    "model.safetensors is unreadable": lambda folder: os.truncate(folder / "model.safetensors", 50_000_000),
    "has the shape": lambda folder: retune(
        folder, lambda token: token[..., 1:].copy(), "embeddings.cls_token"
    ),
    "not finite": lambda folder: retune(folder, lambda token: token + np.inf, "embeddings.cls_token"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_or_damaged_folder(folder, fault):
    FAULTS[fault](folder)
    with pytest.raises(CbirError, match=f"^cannot use .*my weights: .*{fault}.*facebook/dinov2-small$"):
        identity(folder)


def test_weights_that_change_during_conversion_are_not_cached(folder, monkeypatch):
    from cbir.models import graph

    def write_and_retune(*arguments, write=graph.write, **options):
        write(*arguments, **options)
        retune(folder, np.zeros_like, "layernorm.bias")

    monkeypatch.setattr(graph, "write", write_and_retune)
    with pytest.raises(CbirError, match="changed while they were being read"):
        identity(folder)


def test_a_damaged_download_is_not_used(folder, tmp_path):
    retune(folder, np.zeros_like, "layernorm.bias")
    repository = tmp_path / "models--facebook--dinov2-small"
    (repository / "snapshots").mkdir(parents=True)
    (repository / "snapshots" / DINOV2.revision).symlink_to(folder)
    done = run("dinov2.weights", HF_HUB_CACHE=tmp_path, XDG_CACHE_HOME=tmp_path)
    assert "is damaged" in done.stderr
    assert f"delete {repository} and" in done.stderr


@pytest.mark.parametrize("name", ["image-int8.onnx", "image-int8.weights"])
def test_a_truncated_graph_is_named(published, tmp_path, monkeypatch, name):
    converted = runtime.load(DINOV2).folder
    copy = shutil.copytree(converted, tmp_path / "cbir" / "dinov2" / converted.name)
    os.truncate(copy / name, 100_000)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(CbirError, match=f"^cannot load .*{copy.name}; delete it"):
        cbir.describe(PIXELS, "dinov2")


def test_a_failed_run_is_one_line(published):
    with pytest.raises(CbirError, match=r"^dinov2 failed; .*$"):
        runtime.load(DINOV2).embed_pictures(np.zeros((1, 2, 2, 3), np.uint8))


def test_an_unwritable_cache_is_named(tmp_path, monkeypatch):
    need_extra()
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(CbirError, match="set XDG_CACHE_HOME"):
        runtime.load(DINOV2)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_the_cache_and_the_weights_may_have_names_that_are_not_utf8(published, tmp_path):
    odd = tmp_path / os.fsdecode(b"caf\xe9")
    shutil.copytree(published, odd / "weights")
    statement = "from PIL import Image; print(dinov2(cbir.Picture(Image.new('L', (9, 9)))).sum())"
    result = run(statement, XDG_CACHE_HOME=odd, CBIR_DINOV2=odd / "weights")
    shutil.rmtree(odd)
    assert (result.stderr, result.stdout) == ("", run(statement).stdout)
    assert result.stdout
