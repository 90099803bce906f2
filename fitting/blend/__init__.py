"""Fitting the weights of the `blend` descriptor."""
