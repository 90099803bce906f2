"""Getting the real models for tests. Only CI downloads them; elsewhere they must be in the hub's cache."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

IN_CI = os.environ.get("CI") == "true"


def need(*modules):
    if not IN_CI and (absent := [name for name in modules if not find_spec(name)]):
        pytest.skip(f"{', '.join(absent)} not installed")


def need_extra():
    need("huggingface_hub", "onnx", "onnxruntime", "safetensors", "sentencepiece")


@cache
def downloaded(model, *more_files):
    """The model's folder in the hub's cache."""
    need_extra()
    import huggingface_hub as hub

    try:
        for name in (*model.files, *more_files):
            file = hub.hf_hub_download(
                model.repository, name, revision=model.revision, local_files_only=not IN_CI
            )
    except FileNotFoundError:
        if IN_CI:
            raise
        pytest.skip(f"{model.repository} is not cached; set CI=true to download it")
    return Path(file).parent


def embed(descriptor, pictures):
    return descriptor.finish([descriptor.start(picture) for picture in pictures])
