"""LIRE's and the MPEG-7 reference software's vectors of 20 Corel-1K photos, at full size."""

import json

import numpy as np
import pytest
from descriptor_kit import distances

import cbir
from cbir.images.spaces import SPACES


def theirs_and_ours(shared_data, program, key, text):
    vectors = json.loads((shared_data / "reference" / f"{program}-vectors.json").read_text())["vectors"][key]
    assert len(vectors) == 20
    return [*vectors.values()], [
        cbir.describe(shared_data / "corel1k" / name, text, size=0) for name in vectors
    ]


@pytest.mark.parametrize(
    ("program", "key", "text"),
    [
        ("mpeg7", "ScalableColor", "scalable-color:clipped=true"),
        ("mpeg7", "ColorStructure", "color-structure"),
        ("lire", "EdgeHistogram", "edge-histogram"),
        ("lire", "CEDD", "cedd"),
        ("lire", "FCTH", "fcth"),
        ("lire", "JCD", "jcd"),
    ],
)
def test_equals_the_reference(shared_data, program, key, text):
    np.testing.assert_array_equal(*theirs_and_ours(shared_data, program, key, text))


def test_color_layout_equals_lires_but_for_one_step(shared_data):
    assert (
        np.abs(np.subtract(*theirs_and_ours(shared_data, "lire", "ColorLayout", "color-layout"))).sum() <= 1
    )


def test_the_reference_dominant_colours_of_a_photo_are_nearest_to_ours(shared_data):
    theirs, ours = theirs_and_ours(shared_data, "mpeg7", "DominantColor", "dominant-color")
    queries = np.zeros((20, 8, 4))
    for query, colors in zip(queries, map(np.array, theirs), strict=True):
        luv = SPACES["luv"].convert(colors[:, 1:].T.astype(np.uint8)).T
        query[: len(colors)] = np.c_[colors[:, 0] / colors[:, 0].sum(), luv]
    assert distances("dominant-color", queries.reshape(20, -1), ours).argmin(axis=1).tolist() == [*range(20)]
