"""The index file, which docs/index-format.md describes. No other package imports h5py."""
