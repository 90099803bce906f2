"""Descriptors that users declare themselves."""

import numpy as np
import pytest

import cbir
from cbir.descriptors import FAMILIES, Descriptor
from cbir.descriptors.base import LocalFeatures, descriptor
from cbir.images.decode import load

ORANGE = np.full((20, 30, 3), (250, 120, 10), np.uint8)
RECORD = np.dtype([("word", np.uint16), ("x", np.float32)])


@pytest.fixture(autouse=True)
def registry():
    before = set(FAMILIES)
    yield
    for name in set(FAMILIES) - before:
        del FAMILIES[name]


def declare(function, **more):
    descriptor("mine", metric="l1", **more)(function)
    return Descriptor("mine")


def test_mean_colour():
    @cbir.descriptor("mean", metric="l1")
    def mean(picture: cbir.Picture):
        """Mean colour."""
        return np.asarray(picture.image).mean((0, 1))

    vector = cbir.describe(ORANGE, "mean")
    assert (vector.dtype, vector.tolist()) == (np.float32, [250, 120, 10])
    assert (FAMILIES["mean"].module, FAMILIES["mean"].built_in) == (__name__, False)
    assert FAMILIES["hsv166"].built_in


@pytest.mark.parametrize(("name", "owner"), [("blend", "cbir itself"), ("mine", __name__)])
def test_a_taken_name_is_refused(name, owner):
    declare(lambda picture: [1])
    first = FAMILIES[name]
    with pytest.raises(cbir.UsageError, match=f"'{name}' is taken by {owner}"):
        descriptor(name, metric="l1")(lambda picture: [2])
    assert FAMILIES[name] is first


def test_a_notebook_cell_may_be_run_again():
    cell = "import cbir\n@cbir.descriptor('mine', metric='l1')\ndef {}(picture): return {}"
    for result in [1], [2, 3]:
        exec(cell.format("mine", result), {"__name__": "notebook"})
        assert cbir.describe(ORANGE, "mine").tolist() == result
    for function, module in ("other", "notebook"), ("mine", "elsewhere"):
        with pytest.raises(cbir.UsageError, match="taken by notebook"):
            exec(cell.format(function, [4]), {"__name__": module})


def test_a_batch_must_give_a_row_for_each_picture():
    mine = declare(lambda picture: [1, 2], batch=lambda stack: stack[:1])
    with pytest.raises(cbir.CbirError, match=r"shape \(1, 2\) for 3 inputs"):
        mine.finish([mine.start(load(ORANGE, 0))] * 3)


@pytest.mark.parametrize("name", ["", "Mean", "a+b", "a/b", "a:b", "a b", "2d", "mean\n", "é", None])
def test_a_name_that_could_not_be_typed_is_refused(name):
    with pytest.raises(cbir.UsageError, match="cannot name a descriptor"):
        descriptor(name, metric="l1")


@pytest.mark.parametrize(
    ("result", "vector"),
    [
        (3, [3]),
        ((1, 2.5), [1, 2.5]),
        ([[1, 2], [3, 4]], [1, 2, 3, 4]),
        ([True, False], [1, 0]),
        (range(2), [0, 1]),
    ],
)
def test_any_array_of_numbers_will_do(result, vector):
    assert declare(lambda picture: result)(load(ORANGE, 0)).tolist() == vector


@pytest.mark.parametrize("batch", [None, lambda stack: stack])
@pytest.mark.parametrize(
    ("result", "fault"),
    [
        ([1, np.nan], "NaN or infinity"),
        ([-np.inf, 1], "NaN or infinity"),
        ([1e300, 1], "beyond ±1e\\+15"),
        ([1, 2, 3], "3 numbers, where others have 2"),
        (None, "None"),
        ([], "one or more real numbers"),
        (["1", "2"], "real numbers"),
        ([1j, 2], "real numbers"),
    ],
)
def test_a_bad_result_names_the_descriptor(result, fault, batch):
    mine = declare(lambda picture: result if picture.width == 30 else [0, 0], batch=batch)
    with pytest.raises(
        cbir.CbirError, match=f"^the descriptor mine \\(from {__name__}\\) returned .*{fault}"
    ):
        mine(load(ORANGE, 0))


def test_ragged_lists_are_refused():
    with pytest.raises(cbir.CbirError, match=r"mine .* not an array"):
        declare(lambda picture: [[1], [2, 3]])(load(ORANGE, 0))


@pytest.mark.parametrize("batch", [None, lambda stack: stack])
def test_a_reused_buffer_does_not_change_earlier_vectors(batch):
    buffer = np.zeros(1, np.float32)

    def width(picture):
        buffer[0] = picture.width
        return buffer

    mine = declare(width, batch=batch)
    assert mine.finish([mine.start(load(ORANGE, size)) for size in (30, 15)]).tolist() == [[30], [15]]


def test_changing_the_image_does_not_affect_other_descriptors():
    def tiny(picture):
        picture.image.thumbnail((1, 1))
        return picture.image.getpixel((0, 0))

    picture = load(ORANGE, 0)
    assert declare(tiny)(picture).tolist() == [250, 120, 10]
    assert picture.image.size == (30, 20)


@pytest.mark.parametrize("size", [-1, 65_536])
def test_an_absurd_size_is_refused(size):
    with pytest.raises(cbir.UsageError, match="up to 65,535"):
        cbir.describe(ORANGE, "hsv166", size=size)


def test_texts():
    mine = declare(lambda picture: [1, 0], texts=lambda texts: [[len(text), 1] for text in texts])
    assert mine.reads_text
    assert mine.describe_texts(["cat", "horse"]).tolist() == [[3, 1], [5, 1]]
    assert mine.describe_texts([]).shape == (0, 2)
    assert not Descriptor("hsv166").reads_text
    with pytest.raises(cbir.UsageError, match="use siglip2"):
        Descriptor("hsv166").describe_texts(["cat"])


def test_local_features():
    def features(picture):
        return np.array([(picture.width, 0.5)] * (picture.height // 10), RECORD)

    mine = declare(features, local_features=LocalFeatures(RECORD, 31))
    assert cbir.describe(ORANGE, "mine").tolist() == [(30, 0.5)] * 2
    assert len(mine(load(ORANGE, 6))) == 0
    with pytest.raises(cbir.CbirError, match="outside its vocabulary of 31"):
        mine.start(load(np.zeros((10, 31), np.uint8), 0))
