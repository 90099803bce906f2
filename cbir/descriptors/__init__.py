"""Descriptors: pixels in, vector out. Importing a family's module registers it."""

from cbir.descriptors import blend, dinov2, cells, coherence, cooccurrence, gist, histograms, layout, lbp, moments, ratio, wavelet  # noqa: F401
from cbir.descriptors.base import FAMILIES, Descriptor, Light

DEFAULT = "blend"

__all__ = ["DEFAULT", "FAMILIES", "Descriptor", "Light"]
