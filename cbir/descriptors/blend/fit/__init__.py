"""Fitting the learned numbers of `blend`. No query imports this package."""
