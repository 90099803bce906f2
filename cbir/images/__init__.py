"""Decoding image files to upright sRGB pictures, and the colour spaces and quantisers that descriptors use.

`decode.py` is the way in. `formats.py` picks a file's reader from `readers/`, the reader decodes as few pixels
as the working size needs, and `pixels.py` and `color.py` bring them to 8-bit sRGB.
"""
