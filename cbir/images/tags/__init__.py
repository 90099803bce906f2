"""What a picture file holds apart from its pixels: EXIF, XMP, IPTC, comments and whatever else is in it.

`containers/` takes a file of each format apart into blocks, and `exif.py`, `xmp.py` and `iptc.py` parse the blocks
that formats share. Two readers use them. `facts.py` picks the few values that an index stores, which `wanted.py`
names. `inventory.py` lists every field (`fields/`) except those in `worthless.py`, to prove that removing a copy
loses nothing.
"""

from cbir.images.tags.facts import Facts, read_facts
from cbir.images.tags.inventory import Inventory, read_attributes, read_inventory
from cbir.images.tags.sidecars import sidecars_of

__all__ = ["Facts", "Inventory", "read_attributes", "read_facts", "read_inventory", "sidecars_of"]
