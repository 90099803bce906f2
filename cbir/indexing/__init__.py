"""Building and updating indexes: what changed, parallel extraction, checkpoints, merging."""
