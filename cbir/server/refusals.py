"""The server's limits, and the HTTP status of each kind of error."""

from cbir.errors import CbirError, ImageError, UsageError

MOST_BODY_BYTES = 100 << 20
MOST_MEGAPIXELS = 200
"""Of an uploaded picture."""
MOST_RESULTS = 10_000
MOST_EXAMPLES = 100
"""In `like`, and in any other list but `among`."""
MOST_CHARACTERS = 4096
MOST_SECONDS = 120
"""For receiving a body, and for a search or a picture."""


class Refusal(CbirError):
    """An error with an HTTP status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[object, ...]:
        return Refusal, (self.status, str(self))


def status_of(error: CbirError) -> int:
    if isinstance(error, Refusal):
        return error.status
    if isinstance(error, UsageError):
        return 400
    return 422 if isinstance(error, ImageError) else 409
