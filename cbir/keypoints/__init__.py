"""Searching by local features: a query's features, voting on the inverted file, and geometric verification."""
