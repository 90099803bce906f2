"""`cbir methods`."""

from typing import Any

import click

from cbir.cli import output


@click.command("methods")
@click.option(
    "-f", "--format", "form", type=click.Choice(["table", "jsonl"]), default="table", show_default=True
)
def command(form: str) -> None:
    """List every descriptor and metric, with its parameters and invariances.

    \b
    cbir methods
    """
    from cbir.descriptors import GROUPS, reference

    descriptors, metrics = reference.descriptors(), reference.metrics()
    if form == "jsonl":
        output.write_jsonl([*descriptors, *metrics])
        return
    formatter = click.HelpFormatter(max_width=110)
    formatter.write_text("Write NAME[:key=value,...]. The first value shown for a parameter is its default.")
    formatter.write_text("A descriptor also takes light=grey-world, which first corrects the light.")
    with formatter.section("Descriptors"):
        formatter.write_dl([(entry["descriptor"], _descriptor(entry)) for entry in descriptors])
    with formatter.section("Groups, for index and eval"):
        formatter.write_dl([(name, ", ".join(members)) for name, members in GROUPS.items()])
    with formatter.section("Metrics"):
        formatter.write_dl([(entry["metric"], entry["summary"] + _parameters(entry)) for entry in metrics])
    print(formatter.getvalue(), end="")


def _descriptor(entry: dict[str, Any]) -> str:
    shape = f"{entry['dimensions']} numbers, by {entry['metric']}." if entry["dimensions"] else ""
    invariances = f"Invariant to: {', '.join(entry['invariant_to'])}." if entry["invariant_to"] else ""
    plugin = f"From the plug-in {entry['plugin']}." if entry["plugin"] else ""
    return " ".join(filter(None, [entry["summary"], shape, invariances, plugin])) + _parameters(entry)


def _parameters(entry: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={values.replace('|', ' | ')}" for name, values in entry["parameters"].items())
    return listed and f" Parameters: {listed}"
