"""Fitting the model that tells a true match from two pictures that only share something."""
