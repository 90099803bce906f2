"""Content-based image retrieval."""

__version__ = "1.0.0"
