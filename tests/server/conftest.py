import shutil

import pytest
from column_kit import holiday, save_photo
from PIL import Image

import cbir

DESCRIPTORS = ["blend", "hsv166", "keypoints", "visualseek", "blobworld", "sketch"]


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    """Only the thumbnails go elsewhere, so that other tests still find the user's models."""
    home = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cbir.server.thumbnails.folder", lambda: home / "thumbnails")
        yield home / "thumbnails"


@pytest.fixture(scope="session")
def album(samples, tmp_path_factory):
    """A folder with `photos` and their `cbir.h5`, and a `secret.jpg` that is not indexed. No test may change it."""
    top = tmp_path_factory.mktemp("album").resolve()
    holiday(top / "photos", samples)
    for number in 103, 104, 201, 202, 301, 500, 600:
        shutil.copy(samples / f"{number}.jpg", top / "photos")
    shutil.copy(samples / "500.jpg", top / "photos/500 copy.jpg")
    Image.open(samples / "700.jpg").save(top / "photos/scan.tiff")
    Image.open(samples / "600.jpg").crop((20, 20, 170, 130)).save(top / "photos/crop.png")
    save_photo(
        top / "photos/<img src=x onerror=alert(1)>.jpg",
        samples / "800.jpg",
        caption="<script>alert(2)</script>",
    )
    for second in 1, 2:
        shot = Image.open(samples / "900.jpg").crop((3 * second, 0, 150 + 3 * second, 120))
        save_photo(top / f"photos/burst{second}.jpg", shot, f"2010:01:01 10:00:0{second}", "Pixel")
    shutil.copy(samples / "105.jpg", top / "secret.jpg")
    cbir.build_index(top / "photos", top / "cbir.h5", DESCRIPTORS)
    return top


@pytest.fixture(scope="module")
def server(album):
    """A server of the album, in whose folder the tests run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(album)
        with cbir.serve("cbir.h5", port=0) as running:
            yield running


@pytest.fixture
def own_photos(samples, tmp_path, monkeypatch):
    """Work in a folder with four photos and their index, which a test may change."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for number in 100, 101, 200, 300:
        shutil.copy(samples / f"{number}.jpg", "photos")
    cbir.build_index("photos", "cbir.h5", ["hsv166", "keypoints"])
    return tmp_path / "photos"
