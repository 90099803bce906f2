from photo_kit import scratch  # noqa: F401
