"""Small generated photos, and ways to look at the indexes made from them."""

import io
import os
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.cli import run
from cbir.paths import shown
from cbir.store.reader import read_index

CBIR = [sys.executable, "-m", "cbir"]
FINE = {"JPEG": {"quality": 95}, "WEBP": {"quality": 95}, "AVIF": {"quality": 90, "speed": 10}}
FINE["HEIF"] = {"quality": 80, "enc_params": {"preset": "ultrafast"}}


def photo(seed, size=(48, 32)):
    """A smooth, colourful picture that no turn or mirror maps to itself."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def saved(image, form, **options):
    if form == "HEIF":
        import pillow_heif

        pillow_heif.register_heif_opener()
    image.save(file := io.BytesIO(), form, **FINE.get(form, {}) | options)
    return file.getvalue()


def put(path, seed):
    """Write a photo. All are BMPs of one length whatever their names, so that size tells none from another."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(saved(photo(seed), "BMP"))
    return path


def fill(folder, count, first=0):
    return [put(Path(folder, f"{seed:03}.jpg"), seed) for seed in range(first, first + count)]


def update(*folders, index="cbir.h5", descriptors=None, **settings):
    """`build_index` with one worker, and `hsv166` for a new index."""
    if descriptors is None:
        descriptors = () if os.path.exists(index) else "hsv166"
    return cbir.build_index(folders, index, descriptors, **{"jobs": 1} | settings)


def names(index="cbir.h5"):
    return shown(read_index(index).catalogue)


def contents(index="cbir.h5"):
    """All that an index says of its photos, in a form that `==` compares exactly."""
    store = read_index(index)
    records = store.catalogue.records
    return {
        "paths": list(store.catalogue),
        "files": [records[field].tolist() for field in ("size", "fingerprint", "width", "height")],
        "vectors": {
            name: store.matrix(name).values.tobytes()
            for name in store.descriptors
            if store.descriptors[name].kind == "matrix"
        },
        "skipped": list(zip(*store.coverage.skipped, strict=True)),
    }


def clean_build(*folders, **settings):
    Path("clean.h5").unlink(missing_ok=True)
    update(*folders, index="clean.h5", **settings)
    return contents("clean.h5")


def cli(*arguments):
    """Run a command in this process, and give its exit status."""
    return run(list(map(str, arguments)))


@pytest.fixture(autouse=True)
def scratch(monkeypatch):
    """Import this to run a module's tests in empty folders, which a user without privileges can enter."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        monkeypatch.delenv("CBIR_INDEX", raising=False)
        # Forked workers start sooner and inherit a test's patches. test_workers.py tests the real choice.
        monkeypatch.setattr("cbir.indexing.workers._may_fork", lambda: sys.platform == "linux")
        os.chmod(folder, 0o777)
        yield


@contextmanager
def unprivileged():
    """Permissions do not bind root, so where the tests run as root, be another user for a while."""
    if os.getuid():
        yield
        return
    for path in Path().glob(".*.lock"):
        path.chmod(0o666)
    for path in Path().glob("*.h5"):
        os.chown(path, 65534, -1)
    os.setresuid(65534, 65534, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
