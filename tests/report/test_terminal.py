"""Pictures in a pipe, and on pseudo-terminals that answer as real ones do, or not at all."""

import base64
import io
import os
import re
import select
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image
from report_samples import AWKWARD_NAMES, COLORS, answer, paint

from cbir.report.terminal import COLUMNS, LINES, show

termios = pytest.importorskip("termios")

PROGRAM = """
import fcntl, os, sys, termios
from cbir.report.terminal import show
from report_samples import answer

fcntl.ioctl(1, termios.TIOCSCTTY, 0)
if "background" in sys.argv:
    if os.fork():
        sys.exit(os.waitpid(-1, os.WUNTRACED)[1] != 0)
    os.setpgid(0, 0)
if "piped" in sys.argv:
    os.dup2(os.pipe()[0], 0)
show([answer()])
"""

RED_BLOCK = "\x1b[38;2;200;30;30;48;2;200;30;30m▀"


def on_terminal(replies, *flags):
    """What `show` writes to a terminal that gives these replies to these questions."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 100))
    settings = {"PYTHONPATH": str(Path(__file__).parents[1]), "COLORTERM": "truecolor", "TERM": "xterm"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    command = [sys.executable, "-c", PROGRAM, *flags]
    process = subprocess.Popen(command, env=os.environ | settings, start_new_session=True, **streams)
    os.close(theirs)
    output = b""
    with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
        while select.select([ours], [], [], 60)[0] and (chunk := os.read(ours, 65536)):
            output += chunk
            asked = sorted((question for question in replies if question in chunk), key=chunk.find)
            os.write(ours, b"".join(map(replies.get, asked)))
    try:
        assert process.wait(10) == 0, output
    finally:
        os.close(ours)
    assert b"Traceback" not in output
    return output.decode()


def test_a_pipe_gets_coloured_half_blocks_and_captions(capsys):
    show([answer(paths=["green.png", "gone.png"])])
    output = capsys.readouterr().out
    assert output.count(RED_BLOCK) == COLUMNS * LINES
    words = re.sub(r"\x1b\[[\d;]*m|▀", "", output).split()
    assert " ".join(words) == "red.png hsv166/l1 missing query 1 0.1250 2 0.2500 green.png gone.png"


def test_names_do_not_steer_the_terminal_and_rows_fit_it(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    names = [*map(paint, AWKWARD_NAMES), paint("thin.png", size=(5000, 1))]
    show([answer(names[7], names)])
    lines = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out).split("\n")
    assert not re.search("[\x00-\x1f\u202e]", "".join(lines))
    assert "[red]x" in "".join(lines)
    assert max(map(len, lines)) <= 60


@pytest.mark.parametrize("flags", [(), ("background",), ("piped",)])
def test_a_terminal_that_does_not_answer_or_cannot_be_asked_gets_blocks(flags):
    output = on_terminal({}, *flags)
    assert output.count(RED_BLOCK) == COLUMNS * LINES
    assert ("\x1b[c" in output) == (not flags)


def test_a_sixel_terminal_gets_sixels():
    output = on_terminal({b"\x1b[c": b"\x1b[?62;4c"})
    percentages = re.findall(r"\x1bP[^#]*#0;2;(\d+);(\d+);(\d+)#0", output)
    assert [tuple(map(int, color)) for color in percentages] == [(78, 12, 12), (12, 63, 24), (12, 24, 78)]


def test_kitty_gets_pictures():
    output = on_terminal({b"\x1b[c": b"\x1b[?62;c", b"a=q": b"\x1b_Gi=1;OK\x1b\\"})
    sent = [
        Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r"f=100.*?;(.*?)\x1b", output)
    ]
    assert [image.convert("RGB").getpixel((9, 9)) for image in sent] == list(COLORS.values())
