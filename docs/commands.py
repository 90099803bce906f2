"""Writes commands.md from the commands' own help: `make reference`."""

import inspect
import re
from collections import Counter
from pathlib import Path

import click

from cbir.cli import JOBS, cli

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# Every command

`make reference` writes this page from `cbir COMMAND --help`, which also has examples. [output.md](output.md) describes
what the commands print. `cbir --plugin FILE COMMAND` loads [your own methods](extending.md).
"""
RANGE = re.compile(r"\[[\d<=]*x[<>=][^]]*\]")  # As click writes it: [x>=1].


def options(command):
    """Each option's spelling and help, as a line of a list."""
    context = click.Context(command)
    records = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
    return [
        f"- `{flags}` {' '.join(RANGE.sub('', text).split())}".rstrip()
        for flags, text in filter(None, records)
    ]


def page():
    commands = {name: cli.get_command(click.Context(cli), name) for names in JOBS.values() for name in names}
    uses = Counter(line for command in commands.values() for line in options(command))
    shared = [line for line, count in uses.items() if count > 2]
    lines = [INTRODUCTION, "## Shared options\n", *shared]
    for name, command in commands.items():
        arguments = command.collect_usage_pieces(click.Context(command))[1:]
        summary = " ".join(inspect.cleandoc(command.help).split("\n\n")[0].split())
        flags = [line.split("`")[1].split()[0].rstrip(",") for line in options(command) if line in shared]
        takes = f" It takes `{' '.join(flags)}`." if flags else ""
        lines += [f"\n## `{' '.join(['cbir', name, *arguments])}`\n", f"{summary}{takes}\n"]
        lines += [line for line in options(command) if line not in shared]
    return "\n".join(lines).replace("\n\n\n", "\n\n") + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
