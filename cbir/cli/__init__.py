"""The command line: one module for each command, each loaded only when it is used."""

import gc
import logging
import os
import sys
from importlib import import_module

import click

from cbir import __version__, plugins
from cbir.cli.output import abandon, notice, until_reader_leaves
from cbir.cli.streams import reserve_stdout
from cbir.errors import CbirError, UsageError, unknown
from cbir.images.pillow_settings import configure_pillow

JOBS = {
    "Keep an index": ["index", "info", "annotate", "merge"],
    "Find a photo": ["query", "match", "list", "serve"],
    "Clean up": ["duplicates", "diff"],
    "Check and sort a collection": ["audit", "group", "label"],
    "Run a benchmark": ["eval", "methods", "import", "export"],
    "Study the classic systems": ["locate", "blobs", "reconstruct"],
}
_COMMANDS = [name for names in JOBS.values() for name in names]
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # cbir spreads its own work, and starting BLAS's threads slows every run.
    "ORT_DISABLE_TELEMETRY": "1",  # For a plug-in that imports ONNX Runtime itself.
    **{f"POT_BACKEND_DISABLE_{name}": "1" for name in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW")},
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"cbir.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by job, each with its whole first sentence, which click would cut short."""
        width = max(map(len, _COMMANDS))
        for job, names in JOBS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(job):
                formatter.write_dl(
                    [
                        (name.ljust(width), each.get_short_help_str(200))
                        for name, each in commands.items()
                        if each
                    ]
                )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            raise unknown("command", args[0], _COMMANDS)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        status = 0
        with until_reader_leaves():
            status = super().invoke(ctx)
        return status  # noqa: RET504  The block may be cut short.


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


def _load_plugins(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> None:
    plugins.load_from_environment()
    for name in names:
        plugins.load_plugin(name)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="cbir %(version)s")
@click.option(
    "--plugin",
    multiple=True,
    metavar="FILE_OR_MODULE",
    expose_value=False,
    callback=_load_plugins,
    help="Load your own descriptors and metrics. Repeatable; also $CBIR_PLUGINS.",
)
def cli() -> None:
    """Find pictures by what they look like.

    \b
    cbir index photos/
    cbir query beach.jpg
    cbir query --text 'a dog on a beach' --taken 2015
    cbir serve
    """


def main() -> None:
    """The `cbir` program."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    configure_pillow()
    reserve_stdout()
    gc.set_threshold(100_000)  # Collecting while modules load only slows the start.
    status = run()
    gc.freeze()  # Nor is there any need to collect on the way out.
    sys.exit(status)


def run(arguments: list[str] | None = None) -> int:
    """Run a command and give its exit status. Each error that users can meet becomes one line on stderr.

    Without `arguments`, click reads the program's own, and expands their wildcards on Windows.
    """
    log, handler = logging.getLogger("cbir"), _Notices()
    log.addHandler(handler)
    try:
        status = cli.main(arguments, "cbir", standalone_mode=False)
        return status or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption) and error.option_name == "--plugin":
            return _failed("put --plugin before the command: cbir --plugin FILE_OR_MODULE COMMAND ...", 2)
        return _failed(error.format_message(), error.exit_code)
    except CbirError as error:
        for note in getattr(error, "__notes__", ()):  # The traceback of a user's own code.
            for line in note.splitlines():
                notice(line)
        return _failed(str(error), 2 if isinstance(error, UsageError) else 1)
    except (click.Abort, KeyboardInterrupt):
        notice("interrupted")
        return 130
    except MemoryError:
        return _failed("not enough memory", 1)
    except OSError as error:
        abandon()
        paths = [
            os.fsdecode(each) for each in (error.filename, error.filename2) if isinstance(each, str | bytes)
        ]
        return _failed(f"{' -> '.join(paths)}: {error.strerror}" if paths else str(error), 1)
    finally:
        log.removeHandler(handler)


def _failed(message: str, status: int) -> int:
    notice(f"error: {message}")
    return status
