"""Understanding a whole collection: labels and ratings from examples, the audit, and groups."""
