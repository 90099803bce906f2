"""A progress bar on stderr."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(total: int, unit: str, show: bool = True) -> Iterator[Callable[[int], object]]:
    """Give a function to call with each number of things done. The bar is drawn only on a terminal."""
    if not (show and total and sys.stderr.isatty()):
        yield lambda done: None
        return
    from tqdm import tqdm

    # Left to itself, tqdm draws nothing on a terminal of no size.
    columns, lines = shutil.get_terminal_size()
    with tqdm(total=total, unit=f" {unit}", leave=False, ncols=columns - 1, nrows=lines) as bar:
        yield bar.update
