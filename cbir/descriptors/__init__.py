"""Descriptors: pixels in, vector out. Importing a family's module registers it."""

from cbir.descriptors import dinov2, histograms, layout, moments  # noqa: F401
from cbir.descriptors.base import FAMILIES, Descriptor, Light

DEFAULT = "hsv166"

__all__ = ["DEFAULT", "FAMILIES", "Descriptor", "Light"]
