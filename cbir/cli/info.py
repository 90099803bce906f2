"""`cbir info`."""

import click

from cbir.cli import options, output
from cbir.text import counted, printable


@click.command("info")
@options.index_option
@click.option(
    "-f", "--format", "form", type=click.Choice(["table", "jsonl"]), default="table", show_default=True
)
def command(index_path: str, form: str) -> None:
    """Check an index for damage, and show what it holds and which files were skipped.

    \b
    cbir info -i photos.h5
    """
    from cbir.store.reader import IndexFile

    facts = IndexFile(index_path).overview()
    if form == "jsonl":
        output.write_jsonl([facts])
        return
    images, megabytes = counted(facts["images"], "image"), facts["bytes"] / 1e6
    print(f"{printable(index_path)}: {images}, {megabytes:,.1f} MB, format {facts['format']}")
    if facts["excludes"]:
        print("excluding", printable(" ".join(facts["excludes"])))
    if facts["forgotten"]:
        print("leaving out", printable(" ".join(facts["forgotten"])))
    if facts["shard"]:
        print("shard", facts["shard"])
    for listing in facts["roots"], facts["descriptors"], facts["skipped"]:
        if listing:
            print()
            output.write_table(list(listing[0]), [list(entry.values()) for entry in listing])
