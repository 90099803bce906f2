"""What a picture file holds apart from its pixels: EXIF, XMP, IPTC, comments and whatever else is in it.

`containers/` takes a file of each format apart into blocks. `exif.py`, `xmp.py` and `iptc.py` parse the blocks
that formats share. `inventory.py` lists all of it, to prove that giving up a file loses nothing.
"""

from cbir.images.tags.inventory import Inventory, read_inventory

__all__ = ["Inventory", "read_inventory"]
