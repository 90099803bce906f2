"""The picture of a photo's numbered blobs."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cbir.images.decode import ImageLike, load
from cbir.paths import PathLike
from cbir.report.targets import save_picture
from cbir.search.blobs import Segmentation

_SIZE, _RADIUS = 640, 13


def write_blob_map(found: Segmentation, source: ImageLike, file: PathLike) -> None:
    """Draw the photo with its blobs outlined, beside the blobs in their mean colours. Both have the numbers."""
    photo = load(source, _SIZE).image
    photo = photo.resize(
        (max(1, photo.width * _SIZE // max(photo.size)), max(1, photo.height * _SIZE // max(photo.size)))
    )
    labels = found.labels_at(photo.size)
    flat = Image.fromarray(labels)
    flat.putpalette(bytes.fromhex("808080" + "".join(blob.color[1:] for blob in found.blobs)))
    panels = [photo, flat.convert("RGB")]
    for color, width in ("black", 4), ("white", 2):  # Visible on any background.
        borders = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((width + 1, width + 1), np.uint8)) > 0
        for panel in panels:
            panel.paste(color, mask=Image.fromarray(borders))
    sheet = Image.fromarray(np.hstack([np.asarray(panel) for panel in panels]))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(1.4 * _RADIUS)
    for blob in found.blobs:
        # The point deepest inside. A ring's centroid is not on it.
        depths = cv2.distanceTransform(np.pad(labels == blob.number, 1).view(np.uint8), cv2.DIST_L2, 3)
        x, y = cv2.minMaxLoc(depths)[3]
        for left in 0, photo.width:
            pen.circle((left + x, y), _RADIUS, "white", "black")
            pen.text((left + x, y), str(blob.number), "black", font, "mm")
    save_picture(sheet, file)
