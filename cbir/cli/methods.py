"""`cbir methods`."""

import re
import shutil
import textwrap
from collections.abc import Iterator

import click

from cbir.cli import output
from cbir.descriptors import GROUPS, reference
from cbir.descriptors.reference import Entry

_WIDEST = 100
_LIST_ITEM = r"(?:-|\d+\.) "


@click.command("methods")
@click.argument(
    "names",
    metavar="[NAME]...",
    nargs=-1,
    shell_complete=lambda ctx, param, typed: [name for name in reference.names() if name.startswith(typed)],
)
@click.option(
    "-f", "--format", "form", type=click.Choice(["table", "jsonl"]), default="table", show_default=True
)
def command(names: tuple[str, ...], form: str) -> None:
    """List every descriptor and metric, or print the full definition of each NAME.

    A NAME is a descriptor, a metric, a group such as mpeg7, or a topic such as options or spaces.

    \b
    cbir methods
    cbir methods hsv166 chi2
    """
    entries = [entry for name in names for entry in reference.lookup(name)]
    if form == "jsonl":
        output.write_jsonl(entries or [*reference.descriptors(), *reference.metrics()])
    elif entries:
        width = min(shutil.get_terminal_size().columns - 1, _WIDEST)
        print("\n\n\n".join(_page(entry, width) for entry in entries))
    else:
        print(_listing(), end="")


def _listing() -> str:
    formatter = click.HelpFormatter(max_width=110)
    formatter.write_text("Write NAME[:key=value,...]. The first value shown for a parameter is its default.")
    formatter.write_text("A descriptor also takes light=grey-world, which first corrects the light.")
    formatter.write_text("`cbir methods NAME` prints a full definition.")
    with formatter.section("Descriptors"):
        formatter.write_dl([(entry["descriptor"], _descriptor(entry)) for entry in reference.descriptors()])
    with formatter.section("Groups, for index and eval"):
        formatter.write_dl([(name, ", ".join(members)) for name, members in GROUPS.items()])
    with formatter.section("Metrics"):
        formatter.write_dl(
            [(entry["metric"], entry["summary"] + _parameters(entry)) for entry in reference.metrics()]
        )
    with formatter.section("Topics"):
        formatter.write_dl([(name, reference.lookup(name)[-1]["summary"]) for name in reference.TOPICS])
    return formatter.getvalue()


def _descriptor(entry: Entry) -> str:
    shape = f"{entry['dimensions']} numbers, by {entry['metric']}." if entry["dimensions"] else ""
    invariances = f"Invariant to: {', '.join(entry['invariant_to'])}." if entry["invariant_to"] else ""
    plugin = f"From the plug-in {entry['plugin']}." if entry["plugin"] else ""
    return " ".join(filter(None, [entry["summary"], shape, invariances, plugin])) + _parameters(entry)


def _parameters(entry: Entry) -> str:
    listed = ", ".join(_settings(entry))
    return listed and f" Parameters: {listed}"


def _settings(entry: Entry) -> list[str]:
    return [f"{name}={values.replace('|', ' | ')}" for name, values in entry.get("parameters", {}).items()]


def _page(entry: Entry, width: int) -> str:
    """An entry's name, its definition, and then its facts in two columns."""
    kind, name = next(iter(entry.items()))
    paragraphs = [_reflowed(paragraph, width) for paragraph in entry["definition"].split("\n\n")]
    facts = [_filled(f"  {label:14}", text, width) for label, text in _facts(entry) if text]
    return "\n\n".join(filter(None, [f"{name} ({kind})", *paragraphs, "\n".join(facts)]))


def _facts(entry: Entry) -> Iterator[tuple[str, str]]:
    for at, setting in enumerate(_settings(entry)):
        yield "" if at else "Parameters", setting
    if "descriptor" in entry:
        yield "Numbers", f"{entry['dimensions']:,} by default" if entry["dimensions"] else ""
        yield "Working size", f"{entry['size']} px" if entry["size"] else "every pixel"
        yield "Invariant to", ", ".join(entry["invariant_to"])
        yield "Metric", entry["metric"]
        yield "Other metrics", ", ".join(name for name in entry["metrics"] if name != entry["metric"])
        yield "Plug-in", entry["plugin"] or ""
        yield "See also", "cbir methods options" + " spaces" * ("space" in entry["parameters"])
    elif "metric" in entry:
        yield "Suits", ", ".join(entry["suits"])
        yield "See also", "cbir methods metrics"
    elif "group" in entry:
        yield "Members", ", ".join(entry["members"])


def _reflowed(paragraph: str, width: int) -> str:
    """A docstring's paragraph at this width. Each list item starts a line, and indented text keeps its lines."""
    if paragraph.startswith(" "):
        return textwrap.indent(paragraph, "  ")
    if not re.match(_LIST_ITEM, paragraph):
        return _filled("  ", paragraph, width)
    _, *pieces = re.split(f"^({_LIST_ITEM})", paragraph, flags=re.MULTILINE)
    return "\n".join(
        _filled(f"  {mark}", text, width) for mark, text in zip(pieces[::2], pieces[1::2], strict=True)
    )


def _filled(label: str, text: str, width: int) -> str:
    """Text that is wrapped to the right of its label."""
    return textwrap.fill(
        " ".join(text.split()),
        width,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
