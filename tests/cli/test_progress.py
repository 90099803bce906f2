import os
import subprocess
import sys


def test_the_bar_is_drawn_on_a_terminal_only(samples, tmp_path):
    command = [sys.executable, "-m", "cbir", "index", samples, "-d", "hsv166", "-i"]
    piped = subprocess.run([*command, tmp_path / "a.h5"], capture_output=True, check=True)
    assert b"%|" not in piped.stderr
    screen, terminal = os.openpty()
    subprocess.run([*command, tmp_path / "b.h5"], stdout=terminal, stderr=terminal, check=True)
    assert b"0/100" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
