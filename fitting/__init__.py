"""Scripts that fit the weights shipped in the `cbir` package. They are not part of the wheel."""
