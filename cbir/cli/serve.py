"""`cbir serve`."""

import signal
import sys
import threading
from contextlib import suppress

import click

from cbir.cli import options, output


@click.command("serve")
@options.indexes_option
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Listen here; 0.0.0.0 admits other machines."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="P",
    help="0 takes a free one.  [default: 8642 if it is free]",
)
@click.option("--no-open", is_flag=True, help="Do not open the page in a browser.")
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="Also answer to this host name, as a proxy's. Repeatable.",
)
@options.weights_option
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["table", "paths", "jsonl"]),
    help="jsonl prints an object with the url, port and token.",
)
@click.option("-0", "--null", is_flag=True, help="End the address with NUL.")
def command(
    indexes: tuple[str, ...],
    host: str,
    port: int | None,
    no_open: bool,
    allow_host: tuple[str, ...],
    weights: tuple[str, ...],
    form: str | None,
    null: bool,
) -> None:
    """Browse and search the index in a browser, and answer other programs in JSON.

    Prints the address to open. Every request needs its token, which is random unless $CBIR_TOKEN gives it. No photo
    and no index is changed.

    \b
    cbir serve
    CBIR_TOKEN=secret cbir serve --port 9000 --no-open
    curl -H 'Authorization: Bearer secret' --data-binary @beach.jpg 'localhost:9000/api/search?k=5'
    """
    from cbir.server.running import serve

    chosen = output.chosen_format(form, null)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        serve(indexes or None, host=host, port=port, allow_hosts=allow_host, weights=weights) as server,
        suppress(KeyboardInterrupt),
    ):
        if chosen == "jsonl":
            output.write_jsonl([{"url": server.url, "port": server.port, "token": server.token}])
        else:
            output.write_paths([server.url], null=null)
        sys.stdout.flush()
        if not server.is_local:
            output.notice(
                "other machines can connect, and nothing is encrypted; use a network that you trust"
            )
        output.notice("serving; Ctrl-C stops it")
        if not no_open:
            from cbir.server.browser import open_page

            threading.Thread(target=open_page, args=(server.url,), daemon=True).start()
        server.wait()
