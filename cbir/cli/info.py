"""`cbir info`."""

from typing import Any

import click

from cbir.cli import options, output
from cbir.text import counted, printable


@click.command("info")
@options.index_to_read_option
@click.option(
    "-f", "--format", "form", type=click.Choice(["table", "jsonl"]), default="table", show_default=True
)
def command(index_path: str, form: str) -> None:
    """Check an index for damage, and show what it holds and which files were skipped.

    \b
    cbir info -i photos.h5
    """
    from cbir.store.overview import overview
    from cbir.store.reader import read_index

    index = read_index(index_path)
    facts = overview(index)
    for entry in facts["approximate"]:
        from cbir.search.approximate import measured_recall

        entry["recall@10"] = measured_recall(index, entry["approximate"])
    _write(facts, index_path, form)
    for info in index.descriptors.values():
        info.check_plugin()


def _write(facts: dict[str, Any], index_path: str, form: str) -> None:
    if form == "jsonl":
        output.write_jsonl([facts])
        return
    images, megabytes = counted(facts["images"], "image"), facts["bytes"] / 1e6
    print(f"{printable(index_path)}: {images}, {megabytes:,.1f} MB, format {facts['format']}")
    if facts["names"]:
        print(f"{facts['names']:,} of them are names, not files")
    if facts["set_aside"]:
        print(
            f"keeping imported vectors or columns of {counted(facts['set_aside'], 'removed image')}, until --prune"
        )
    if facts["excludes"]:
        print("excluding", printable(" ".join(facts["excludes"])))
    if facts["forgotten"]:
        print("leaving out", printable(" ".join(facts["forgotten"])))
    if facts["shard"]:
        print("shard", facts["shard"])
    columns = [column for column in facts["columns"] if column["values"]]
    damaged = [{"damaged": path} for path in facts["damaged"]]
    for listing in (
        facts["roots"],
        facts["descriptors"],
        facts["approximate"],
        columns,
        damaged,
        facts["skipped"],
    ):
        if listing:
            print()
            output.write_table(list(listing[0]), [list(entry.values()) for entry in listing])
