"""Rating pictures from rated examples, with scikit-learn as the oracle."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV

import cbir
from cbir.analysis.ratings import PENALTIES, fit_ridge
from cbir.cli import label

HORIZONS = np.random.default_rng(0).permutation(60) + 2


def landscape(horizon, seed):
    """Plain sky down to a row, and rough ground below it."""
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 160, (64, 64, 1)) + random.integers(0, 90, 3)
    pixels[:horizon] = random.integers(120, 256, 3)
    return Image.fromarray(pixels.astype(np.uint8))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("landscapes")
    for number, horizon in enumerate(HORIZONS):
        landscape(horizon, number).save(folder / f"{number:02}.png")
    cbir.build_index(folder, folder / "i.h5", ["gist", "lbp", "wavelet"], jobs=1)
    return folder


@pytest.fixture
def index(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with cbir.open_index("i.h5") as opened:
        yield opened


def run(*arguments):
    return CliRunner().invoke(label.command, ["-i", "i.h5", "--numbers", *arguments], catch_exceptions=False)


@pytest.mark.parametrize("shape", [(80, 10), (15, 60)])
def test_the_ridge_is_scikit_learns(shape):
    random = np.random.default_rng(1)
    vectors = random.normal(size=(shape[0], 4)) @ random.normal(size=(4, shape[1])) + random.normal(
        size=shape
    )
    targets = vectors[:, :5].sum(axis=1) + 3 * random.normal(size=shape[0]) + 7
    oracle, ridge = RidgeCV(PENALTIES).fit(vectors + 9, targets), fit_ridge(vectors + 9, targets)
    assert PENALTIES[0] < oracle.alpha_ < PENALTIES[-1]
    np.testing.assert_allclose(ridge.weights, oracle.coef_, atol=1e-8)
    assert (ridge.offset, ridge.error**2) == pytest.approx((oracle.intercept_, -oracle.best_score_))


@pytest.mark.parametrize("method", ["gist", "gist+lbp"])
def test_held_out_pictures_are_ranked_by_their_openness(index, method):
    ratings = index.rate({f"{number:02}.png": int(HORIZONS[number]) for number in range(20)}, method)
    assert [each.rating for each in ratings] == sorted((each.rating for each in ratings), reverse=True)
    found = np.array([each.rating for each in sorted(ratings)])
    assert found[:20].tolist() == HORIZONS[:20].tolist()
    assert spearmanr(found[20:], HORIZONS[20:]).statistic > 0.95
    assert np.abs(found - HORIZONS)[20:].mean() < 4
    assert (ratings.method, len(ratings.examples)) == (method, 20)
    assert ratings.error < ratings.baseline / 3


def test_random_ratings_are_reported_as_no_better_than_a_guess(index):
    noise = np.random.default_rng(2).normal(size=40)
    ratings = index.rate({f"{number:02}.png": each for number, each in enumerate(noise)}, "gist")
    assert ratings.error > 0.9 * ratings.baseline


def test_the_unit_makes_no_difference(index):
    large, small = (
        index.rate({f"0{n}.png": HORIZONS[n] * unit for n in range(9)}, "gist") for unit in (1, 1e-6)
    )
    np.testing.assert_allclose([each.rating * 1e6 for each in small], [each.rating for each in large], 1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "path,openness\n00.png,-1.5\n01.png,1.5\n02.png,2\n03.png,\n",
        "path,score\n00.png,-1.5\n01.png,+1.5\n02.png,2.0\n",
        "00.png,-1.5\n01.png,1.5\n02.png,2\n",
        "00.png -1.5\n01.png 15e-1\n02.png 2\n",
        "Bild;Weite\r\n00.png;-1,5\r\n01.png;1,5\r\n02.png;2\r\n",
        "path;rating\n00.png;-1,5\n01.png;1,500\n02.png;2\n03.png;#N/A\n",
        "path;rating\n00.png;-1,5\n01.png;1,5\n02.png;1,5\n02.png;2,5\n",
        "path;rating\n00.png;-1,5\n01.png;1,5\n02.png;2,1\n02.png;1,9\n",
        'path,labels\n00.png,"-1,5"\n01.png,"1,5"\n02.png,2\n',
        "path,share\n00.png,-150%\n01.png,150%\n02.png,200%\n",
        '{"00.png": -1.5, "01.png": [1, 2], "02.png": 2}',
    ],
)
def test_ratings_as_people_save_them(index, tmp_path, text):
    (tmp_path / "ratings.txt").write_text(text)
    expected = index.rate({"00.png": -1.5, "01.png": 1.5, "02.png": 2}, "gist")
    assert index.rate(tmp_path / "ratings.txt", "gist") == expected


@pytest.mark.parametrize("column", [None, "rating"])
def test_a_decimal_comma_parts_no_tags(index, tmp_path, column):
    (tmp_path / "ratings.csv").write_text("path;rating\n00.png;1,5\n01.png;5,1\n02.png;3,5\n")
    expected = index.rate({"00.png": 1.5, "01.png": 5.1, "02.png": 3.5}, "gist")
    assert index.rate(tmp_path / "ratings.csv", "gist", label_column=column) == expected


@pytest.mark.parametrize(
    ("third", "method", "message"),
    [
        ("high", "gist", "02.png is rated 'high'"),
        ("inf", "gist", "plain number"),
        ("1,200", "gist", "plain number"),
        (1, "gist", "not all with the same"),
        (None, "gist", "three examples"),
        (2, "wavelet", "not a vector of measurements"),
        (2, "gist/l1", "no metric"),
        (2, "blend", "not in the index"),
    ],
)
def test_what_cannot_be_fitted_is_refused(index, third, method, message):
    with pytest.raises(cbir.CbirError, match=message):
        index.rate({"00.png": 1, "01.png": 1} | ({"02.png": third} if third else {}), method)


def test_the_command_prints_what_it_can_read_again(index, tmp_path):
    file = tmp_path / "ratings.csv"
    file.write_text("".join(f"{number:02}.png,{HORIZONS[number] / 64}\n" for number in range(20)))
    printed = run("-g", str(file), "-d", "gist", "-f", "jsonl")
    expected = index.rate(file, "gist")
    assert [json.loads(line) for line in printed.stdout.splitlines()] == [each._asdict() for each in expected]
    assert "rated 40 pictures from 20 examples by gist" in printed.stderr
    file.write_text(run("-g", str(file), "-d", "gist", "-f", "csv").stdout)
    assert index.rate(file, "lbp") == expected
    with pytest.raises(cbir.UsageError, match="--min-confidence"):
        run("-g", str(file), "--min-confidence", "0.5")
