"""The real model, with transformers as the oracle. Only CI downloads it; elsewhere it must be cached."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from cbir import threads
from cbir.descriptors import Descriptor
from cbir.descriptors.dinov2 import cache, runtime
from cbir.errors import CbirError, UsageError
from cbir.images.decode import load

IN_CI = os.environ.get("CI") == "true"
DINOV2 = Descriptor("dinov2")
PROGRAM = """
import os, sys
from cbir.descriptors import Descriptor
from cbir.errors import CbirError
from cbir.images.decode import load
import numpy as np
dinov2 = Descriptor("dinov2")
try:
    {}
except CbirError as error:
    sys.exit(str(error))
"""


def need(*modules):
    if not IN_CI and (absent := [name for name in modules if not find_spec(name)]):
        pytest.skip(f"{', '.join(absent)} not installed")


def run(statements, **environment):
    """Run in a new process, as a user's next command would."""
    command = [sys.executable, "-c", PROGRAM.format(statements)]
    changed = {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, env=os.environ | changed, capture_output=True, text=True, timeout=120)


def embed(pictures, descriptor=DINOV2):
    return descriptor.finish([descriptor.start(picture) for picture in pictures])


@pytest.fixture(scope="module")
def extra():
    need("huggingface_hub", "onnx", "onnxruntime", "safetensors")


@pytest.fixture(scope="module")
def published(extra, tmp_path_factory):
    """The hub's folder. The tests that ask for it share a cache of graphs, which is not the user's."""
    import huggingface_hub as hub

    from cbir.descriptors.dinov2.checkpoint import REPOSITORY, REVISION

    try:
        for name in cache.FILES:
            file = hub.hf_hub_download(REPOSITORY, name, revision=REVISION, local_files_only=not IN_CI)
    except FileNotFoundError:
        if IN_CI:
            raise
        pytest.skip(f"{REPOSITORY} is not cached; set CI=true to download it")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HUB_CACHE", hub.constants.HF_HUB_CACHE)
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.delenv("CBIR_DINOV2", raising=False)
        assert DINOV2.weights == cache.PUBLISHED
        yield Path(file).parent


@pytest.fixture
def folder(published, tmp_path, monkeypatch):
    """A user's copy of the model, named as the one to use."""
    copy = shutil.copytree(published, tmp_path / "my weights")
    monkeypatch.setenv("CBIR_DINOV2", str(copy))
    yield copy
    shutil.rmtree(copy)


@pytest.fixture(scope="module")
def pictures():
    return [load(photo(), 256) for photo in (data.astronaut, data.chelsea, data.coffee, data.camera)]


@pytest.fixture(scope="module")
def oracle(published):
    need("torch", "transformers")
    import torch
    from transformers import Dinov2Model

    model = Dinov2Model.from_pretrained(published)

    def vectors(pictures, side):
        pixels = np.array([each.image.resize((side, side), Image.Resampling.BICUBIC) for each in pictures])
        values = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        with torch.inference_mode():
            tokens = model(torch.from_numpy(values).float().permute(0, 3, 1, 2)).pooler_output
        return torch.nn.functional.normalize(tokens).numpy()

    return vectors


@pytest.fixture
def gpu_listed(published, monkeypatch):
    """A runtime that lists a GPU which it cannot use."""
    monkeypatch.setattr(runtime, "_gpus", lambda: ["ROCMExecutionProvider"])
    monkeypatch.setattr(runtime, "_session", runtime._session.__wrapped__)


@pytest.mark.parametrize("side", [154, 224])
def test_int8_is_close_to_transformers(oracle, pictures, side):
    vectors = embed(pictures, Descriptor(f"dinov2:side={side}"))
    assert vectors.shape == (len(pictures), DINOV2.dimensions)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-6)
    assert (vectors * oracle(pictures, side)).sum(axis=1).min() > 0.98


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_batched_float_graph_of_a_gpu_matches_transformers(oracle, pictures, gpu_listed, monkeypatch):
    session = runtime._runtime().InferenceSession
    monkeypatch.setattr(session, "get_providers", lambda _: runtime._gpus())
    monkeypatch.setattr(runtime, "GPU_BATCH", 3)
    np.testing.assert_allclose(embed(pictures), oracle(pictures, 154), atol=1e-5)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_an_unusable_gpu_falls_back_to_int8(published, pictures, request):
    expected = embed(pictures)
    request.getfixturevalue("gpu_listed")
    np.testing.assert_array_equal(embed(pictures), expected)


def test_a_vector_depends_on_neither_its_batch_nor_the_threads(published, pictures, monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: 1)
    together = embed(pictures)
    monkeypatch.setattr(threads, "count", lambda: 3)
    np.testing.assert_array_equal([DINOV2(picture) for picture in pictures], together)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (40, 40)])
def test_flat_and_tiny_pictures_have_unit_vectors(published, shape):
    assert np.linalg.norm(DINOV2(load(np.zeros(shape, np.uint8), 256))) == pytest.approx(1)


def test_no_two_products_can_saturate_16_bits(published):
    import onnx

    constants = onnx.load(runtime.model().graph("int8")).graph.initializer
    weights = [onnx.numpy_helper.to_array(c) for c in constants if c.data_type == onnx.TensorProto.INT8]
    assert 2 * 255 * max(np.abs(each.astype(np.int16)).max().item() for each in weights) < 2**15


@pytest.mark.parametrize(("side", "advice"), [(150, "multiple of 14"), (14, "from 56"), (1400, "to 518")])
def test_bad_sides_are_refused(side, advice):
    with pytest.raises(UsageError, match=advice):
        Descriptor(f"dinov2:side={side}")


def test_the_identity_follows_the_numbers_and_not_the_file(folder, pictures):
    from safetensors.numpy import load_file, save_file

    file = folder / "model.safetensors"
    tensors = load_file(file)
    save_file(tensors, file, {"saved": "again"})
    (folder / "config.json").write_text((folder / "config.json").read_text(), "utf-8-sig", newline="\r\n")
    assert DINOV2.weights == cache.PUBLISHED
    before = DINOV2(pictures[0])

    for name in ("layernorm.weight", "layernorm.bias"):
        tensors[name] = -tensors[name]
    save_file(tensors, file, {"saved": "again"})
    assert DINOV2.weights == cache.PUBLISHED, "a running process keeps the weights that it began with"
    cache.find.cache_clear()
    assert DINOV2.weights != cache.PUBLISHED
    np.testing.assert_allclose(DINOV2(pictures[0]), -before, atol=1e-6)


@pytest.mark.parametrize("named", [False, True])
def test_a_cached_model_needs_no_hub_and_no_conversion(published, tmp_path, monkeypatch, named):
    monkeypatch.setenv("CBIR_DINOV2", str(published) if named else "")
    assert DINOV2.weights == cache.PUBLISHED
    no_children = "import subprocess; subprocess.Popen = None; "  # Conversion would start one.
    done = run(no_children + "dinov2(load(np.eye(9), 256)); print(*sys.modules)", HF_HUB_CACHE=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert not {"huggingface_hub", "onnx", "safetensors", "torch"} & set(done.stdout.split())


def test_registering_imports_nothing_heavy():
    modules = run("print(*sys.modules)").stdout.split()
    assert [name for name in modules if "dinov2" in name or "onnx" in name] == ["cbir.descriptors.dinov2"]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_simultaneous_first_runs_agree_and_leave_no_threads(published, tmp_path):
    def first_run(_):
        statement = "print(dinov2.weights, len(os.listdir('/proc/self/task')))"
        return run(statement, XDG_CACHE_HOME=tmp_path, OPENBLAS_NUM_THREADS=1).stdout

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(first_run, range(2))) == {f"{cache.PUBLISHED} 1\n"}
    graph = runtime.model().graph("int8")
    assert (tmp_path / "cbir" / "dinov2" / graph.name).read_bytes() == graph.read_bytes()
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("offline", ["1", "0"])
def test_no_network_and_no_cached_model(extra, tmp_path, offline):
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
    (tmp_path / f"{module}.py").write_text("raise ModuleNotFoundError")
    done = run("dinov2.weights", PYTHONPATH=tmp_path, XDG_CACHE_HOME=tmp_path, CBIR_DINOV2="")
    (line,) = done.stderr.splitlines()
    assert "pip install '.[neural]'" in line


def retune(folder, name, change):
    from safetensors.numpy import load_file, save_file

    tensors = load_file(folder / "model.safetensors")
    save_file(tensors | {name: change(tensors[name])}, folder / "model.safetensors")


def reconfigure(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


FAULTS = {
    "it has no config.json": lambda folder: (folder / "config.json").unlink(),
    "config.json is unreadable": lambda folder: (folder / "config.json").write_text("<html>"),
    "hidden_size is 768, not 384": lambda folder: reconfigure(folder, hidden_size=768),
    "model.safetensors is unreadable": lambda folder: os.truncate(folder / "model.safetensors", 50_000_000),
    "has the shape": lambda folder: retune(folder, "layernorm.bias", lambda bias: bias[1:]),
    "not finite": lambda folder: retune(folder, "layernorm.bias", lambda bias: bias + np.inf),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_or_damaged_folder(folder, fault):
    FAULTS[fault](folder)
    with pytest.raises(CbirError, match=f"^cannot use .*my weights: .*{fault}.*facebook/dinov2-small$"):
        _ = DINOV2.weights


def test_a_missing_folder_never_falls_back_to_the_hub(published, tmp_path, monkeypatch):
    monkeypatch.setenv("CBIR_DINOV2", str(tmp_path / "nowhere"))
    with pytest.raises(CbirError, match="nowhere: it is not a folder"):
        _ = DINOV2.weights


def test_a_damaged_download_is_not_used(folder, tmp_path):
    from cbir.descriptors.dinov2.checkpoint import REVISION

    retune(folder, "layernorm.bias", np.zeros_like)
    repository = tmp_path / "models--facebook--dinov2-small"
    (repository / "snapshots").mkdir(parents=True)
    (repository / "snapshots" / REVISION).symlink_to(folder)
    done = run("dinov2.weights", CBIR_DINOV2="", HF_HUB_CACHE=tmp_path, XDG_CACHE_HOME=tmp_path)
    assert f"damaged; delete {repository} and" in done.stderr


def test_a_damaged_graph_is_named(published, pictures, tmp_path, monkeypatch):
    start = runtime.model().graph("int8").read_bytes()[:100_000]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.save(cache.Model(cache.PUBLISHED, cache.cache_folder()).graph("int8"), start)
    with pytest.raises(CbirError, match=r"^cannot load .*\.onnx; delete it"):
        DINOV2(pictures[0])


def test_a_failed_run_is_one_line(published):
    with pytest.raises(CbirError, match=r"^dinov2 failed; .*$"):
        runtime.embed(np.zeros((1, 2, 2, 3), np.uint8))


def test_an_unwritable_cache_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CbirError, match="set XDG_CACHE_HOME"):
        cache.save(tmp_path / "file" / "graph.onnx", b"")
