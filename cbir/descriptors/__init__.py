"""Descriptors: pixels in, vector out. A descriptor's module is imported, and so registers it, on first use."""

from cbir.descriptors.base import FAMILIES, Descriptor, Light
from cbir.descriptors.groups import GROUPS, expand_groups

DEFAULT = "blend"

FAMILIES.declare(
    __name__,
    {
        "blend": ["blend"],
        "blobworld": ["blobworld"],
        "bow": ["bow"],
        "cedd": ["cedd", "fcth", "jcd"],
        "coherence": ["ccv", "iccv", "color-regions"],
        "color_layout": ["color-layout"],
        "color_structure": ["color-structure"],
        "contour_shape": ["contour-shape"],
        "cooccurrence": ["correlogram", "spread", "neighbors"],
        "dominant_color": ["dominant-color"],
        "edge_histogram": ["edge-histogram"],
        "eigenimage": ["eigenimage"],
        "gabor": ["gabor", "homogeneous-texture"],
        "gist": ["gist"],
        "histograms": [
            "hist",
            "rgb",
            "gch",
            "hsv166",
            "opponent",
            "o1o2",
            "rg",
            "hue",
            "transformed",
            "ab",
            "kernel-hist",
        ],
        "imagerover": ["imagerover"],
        "keypoints": ["keypoints"],
        "layout": ["layout", "tiny", "lch", "pyramid", "regions"],
        "lbp": ["lbp"],
        "modal_shape": ["modal-shape"],
        "moments": ["moments", "generalized-moments", "moment-invariants"],
        "netvlad": ["netvlad"],
        "neural": ["dinov2", "siglip2"],
        "phog": ["phog"],
        "ratio": ["ratio"],
        "scalable_color": ["scalable-color"],
        "shape": ["hu", "qbic-shape", "zernike", "region-shape"],
        "sketch": ["sketch"],
        "tamura": ["tamura"],
        "visualseek": ["visualseek"],
        "vlad": ["vlad"],
        "wavelet": ["wavelet"],
        "wold": ["wold"],
    },
)

__all__ = ["DEFAULT", "FAMILIES", "GROUPS", "Descriptor", "Light", "expand_groups"]
