"""Descriptors: pixels in, vector out. Importing a family's module registers it."""

from cbir.descriptors import (  # noqa: F401
    blend,
    coherence,
    cooccurrence,
    gist,
    histograms,
    keypoints,
    layout,
    lbp,
    moments,
    neural,
    ratio,
    vlad,
    wavelet,
)
from cbir.descriptors.base import FAMILIES, Descriptor, Light

DEFAULT = "blend"

__all__ = ["DEFAULT", "FAMILIES", "Descriptor", "Light"]
