import shutil

import pytest
from model_kit import need_extra
from skimage import data

from cbir.images.decode import load
from cbir.models import MODELS, runtime


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    """A cache of converted models that is not the user's, beside the user's cache of downloads."""
    need_extra()
    from huggingface_hub import constants

    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        patch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)
        for model in MODELS:
            patch.delenv(model.variable, raising=False)
        yield folder
    runtime._network.cache_clear()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def pictures():
    return [load(photo(), 448) for photo in (data.astronaut, data.chelsea, data.coffee, data.camera)]


@pytest.fixture
def list_gpu(monkeypatch):
    """A function that makes the runtime list a GPU, and either start it (on the CPU, in truth) or fail to."""

    def pretend(*, starts):
        import onnxruntime

        gpus = ["MIGraphXExecutionProvider"]
        monkeypatch.setattr(runtime, "_gpus", lambda model: tuple(gpus))
        monkeypatch.setattr(runtime, "GPU_BATCH", 3)
        if starts:
            monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: gpus)
        runtime._network.cache_clear()

    return pretend
