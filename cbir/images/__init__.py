"""Finding image files, decoding them to upright sRGB, colour spaces and quantisers."""
