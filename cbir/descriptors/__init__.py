"""Descriptors: pixels in, vector out. A descriptor's module is imported, and so registers it, on first use."""

from cbir.descriptors.base import FAMILIES, Descriptor, Light

DEFAULT = "blend"

FAMILIES.declare(
    __name__,
    {
        "blend": ["blend"],
        "coherence": ["ccv", "iccv", "color-regions"],
        "cooccurrence": ["correlogram", "spread", "neighbors"],
        "gist": ["gist"],
        "histograms": ["hist", "rgb", "gch", "hsv166", "opponent", "o1o2", "rg", "hue", "transformed", "ab"],
        "keypoints": ["keypoints"],
        "layout": ["layout", "tiny", "lch", "pyramid", "regions"],
        "lbp": ["lbp"],
        "moments": ["moments", "generalized-moments", "moment-invariants"],
        "neural": ["dinov2", "siglip2"],
        "ratio": ["ratio"],
        "vlad": ["vlad"],
        "wavelet": ["wavelet"],
    },
)

__all__ = ["DEFAULT", "FAMILIES", "Descriptor", "Light"]
