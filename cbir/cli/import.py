"""`cbir import`."""

from typing import IO

import click
import numpy as np

from cbir.arrays import Array
from cbir.cli import options, output
from cbir.errors import CbirError, UsageError
from cbir.text import counted


@click.command("import")
@click.argument("name")
@click.argument("file", metavar="VECTORS.npy", type=click.Path(exists=True, dir_okay=False))
@click.argument("listing", metavar="[PATHS.txt]", type=click.File("rb"), required=False)
@options.index_option
@click.option(
    "-m", "--metric", shell_complete=options.complete_metrics, help="Their default metric.  [default: l2]"
)
@options.weights_option
def command(
    name: str,
    file: str,
    listing: IO[bytes] | None,
    index_path: str,
    metric: str | None,
    weights: tuple[str, ...],
) -> None:
    """Add vectors that were computed elsewhere to an index, or make an index of them.

    VECTORS.npy holds an N×D array, and PATHS.txt the N files or names, one a line. A file from `cbir export`
    holds both.

    \b
    cbir import clip vectors.npy paths.txt -m cosine
    """
    from cbir.indexing.importing import import_vectors

    vectors, paths = _read(file)
    if listing:
        paths = options.read_names(listing)
    elif paths is None:
        raise UsageError(f"{file} holds no paths; name a file that lists them, one a line")
    images = import_vectors(name, vectors, paths, index_path, metric=metric, weights=weights, progress=True)
    output.notice(f"{counted(len(paths), 'vector')} imported; {counted(images, 'image')} in {index_path}")


def _read(file: str) -> tuple[Array, list[str] | None]:
    try:
        arrays = np.load(file, mmap_mode="r")
        if isinstance(arrays, np.ndarray):
            return arrays, None
        with arrays:
            return arrays["vectors"], arrays["paths"].astype(str).tolist() if "paths" in arrays else None
    except Exception as error:
        raise CbirError(
            f"cannot read {file}; it must be an array of numbers from numpy.save, or an .npz with one called vectors"
        ) from error
