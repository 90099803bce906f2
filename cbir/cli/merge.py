"""`cbir merge`."""

import click

from cbir.cli import output
from cbir.paths import index_path
from cbir.text import counted


@click.command("merge")
@click.argument("sources", metavar="INDEX...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "-i",
    "--index",
    "-o",
    "--output",
    "target",
    type=click.Path(readable=False),
    metavar="FILE",
    help="The index to write.  [default: $CBIR_INDEX, or else cbir.h5]",
)
def command(sources: tuple[str, ...], target: str | None) -> None:
    """Join indexes that hold the same descriptors, such as the shards of `index --shard`.

    \b
    cbir merge part-*.h5 -o all.h5
    """
    from cbir.indexing.merge import merge_indexes

    target = index_path(target)
    output.notice(f"{counted(merge_indexes(sources, target), 'image')} in {target}")
