"""Descriptors: pixels in, vector out. Importing a family's module registers it."""

from cbir.descriptors import (  # noqa: F401
    blend,
    cells,
    coherence,
    cooccurrence,
    dinov2,
    gist,
    histograms,
    layout,
    lbp,
    moments,
    ratio,
    wavelet,
)
from cbir.descriptors.base import FAMILIES, Descriptor, Light

DEFAULT = "blend"

__all__ = ["DEFAULT", "FAMILIES", "Descriptor", "Light"]
