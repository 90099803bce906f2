"""The index file. No other package imports h5py."""
