"""Options, as functions that users write declare them."""

from __future__ import annotations

from typing import Annotated, Literal

import pytest

from cbir import spec
from cbir.errors import UsageError


def plain(picture, bins=8, gain=1.0, blur=False, model="A.onnx", grid=(2, 2), mix=(0.5, 1), K=1, extra=None):
    pass


def annotated(
    picture: NotImported,  # noqa: F821
    bins: Annotated[int, "a remark", spec.between(1, 9)] = 8,
    limit: float | None = None,
    space: Literal["RGB", "Lab"] = "RGB",
    order: Literal[1, 2] = 1,
):
    pass


@pytest.mark.parametrize(
    ("function", "text", "changed", "canonical"),
    [
        (plain, "BINS=4, gain=2,blur=YES", {"bins": 4, "gain": 2.0, "blur": True}, "bins=4,gain=2,blur=true"),
        (plain, "model=Mine.onnx,k=3", {"model": "Mine.onnx", "K": 3}, "model=Mine.onnx,K=3"),
        (plain, "mix=1x0.25,grid=3X4", {"grid": (3, 4), "mix": (1, 0.25)}, "grid=3x4,mix=1x0.25"),
        (annotated, "limit=1e20,bins=8", {"limit": 1e20}, "limit=1e20"),
        (annotated, "order=2,space=lab", {"space": "Lab", "order": 2}, "space=Lab,order=2"),
    ],
)
def test_options_are_read_and_have_one_spec(function, text, changed, canonical):
    options = spec.read_options("f", text, function)
    assert options == spec.defaults(function) | changed
    assert spec.canonical("f", options, function) == f"f:{canonical}"
    assert spec.read_options("f", canonical, function) == options


@pytest.mark.parametrize(
    ("function", "text", "message"),
    [
        (plain, "bins=1.5", "a whole number"),
        (plain, "gain=nan", "a number"),
        (plain, "blur=maybe", "true or false"),
        (plain, "extra=1", "must annotate extra"),
        (plain, "bin=1", "did you mean 'bins'"),
        (plain, "bins=1,BINS=2", "once"),
        (annotated, "bins=10", "from 1 to 9"),
        (annotated, "order=3", "choose from 1, 2"),
    ],
)
def test_wrong_options_are_refused(function, text, message):
    with pytest.raises(UsageError, match=message):
        spec.read_options("f", text, function)
