"""One reader for each family of file formats. `base.py` says what a reader does."""
