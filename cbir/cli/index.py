"""`cbir index`."""

from typing import Any

import click

from cbir.cli import options, output
from cbir.images.decode import MAX_MEGAPIXELS


@click.command("index")
@click.argument("folders", metavar="[FOLDER]...", nargs=-1, type=click.Path(readable=False))
@options.index_option
@click.option(
    "-d",
    "--descriptor",
    "descriptors",
    multiple=True,
    shell_complete=options.complete_methods,
    help="Add a descriptor or a group; see `cbir methods`. Repeatable.  [default for a new index: blend]",
)
@click.option(
    "--drop", multiple=True, shell_complete=options.complete_methods, help="Remove a stored descriptor."
)
@click.option(
    "--approximate",
    multiple=True,
    metavar="DESCRIPTOR",
    shell_complete=options.complete_methods,
    help="Prepare this descriptor for `query --approximate`, from now on.",
)
@click.option("--drop-approximate", multiple=True, metavar="DESCRIPTOR", help="Undo --approximate.")
@click.option(
    "--size",
    type=click.IntRange(0),
    metavar="PX",
    help="Reduce pictures to this longest side; 0 keeps every pixel.",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Worker processes.  [default: one for each core]",
)
@click.option(
    "--exclude", multiple=True, metavar="GLOB", help="Leave out matching files and folders, from now on."
)
@click.option("--clear-excludes", is_flag=True, help="Forget earlier --exclude globs.")
@options.files_from_option
@click.option(
    "--forget",
    multiple=True,
    type=click.Path(readable=False),
    metavar="FOLDER|NAME",
    help="Take this folder, or the imported row of this name, out of the index. Repeatable.",
)
@click.option(
    "--prune",
    is_flag=True,
    help="Drop the rows of files that are out of reach, as on an unplugged drive, and delete the imported "
    "vectors and columns that were kept for removed files.",
)
@click.option(
    "--metadata/--no-metadata",
    default=None,
    help="Whether to store dates, places, cameras, captions and names, from now on.  [default: yes]",
)
@click.option("--strict", is_flag=True, help="Exit with status 1 if any file was skipped or lacks a vector.")
@click.option(
    "--max-megapixels",
    type=click.FloatRange(0, min_open=True),
    default=MAX_MEGAPIXELS,
    metavar="N",
    help=f"Skip larger pictures.  [default: {MAX_MEGAPIXELS:g}]",
)
@click.option("--shard", type=options.Numbers("I/N"), help="Index only the I-th of N shares of the files.")
@click.option("--scheduler", metavar="ADDRESS", help="Describe the images on this Dask cluster.")
@options.weights_option
def command(folders: tuple[str, ...], index_path: str, strict: bool, **settings: Any) -> int:
    """Describe the pictures in folders, or bring an index up to date.

    Only new and changed files are read. After an interruption, the same command resumes.

    \b
    cbir index ~/Pictures
    cbir index -d hsv166 -d 'hist:space=lab,bins=4x8x8'
    find . -name '*.jpg' -mtime -7 -print0 | cbir index --files-from -
    """
    from cbir.indexing.build import build_index

    summary = build_index(folders, index_path, progress=True, **settings)
    output.notice(str(summary))
    return 1 if strict and (summary.skipped or summary.missing) else 0
