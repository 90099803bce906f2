"""Timing things side by side, and printing the result."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

CBIR = str(Path(sys.executable).with_name("cbir"))
PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]
BARE_IMPORTS = [sys.executable, "-c", "import numpy, h5py, click, PIL.Image"]


def command(*arguments, before=None):
    """A function that runs a whole process. `before` prepares each run, and is not timed."""

    def run():
        done = subprocess.run(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if done.returncode:
            sys.exit(done.stderr.decode())

    run.before = before
    return run


def seconds(function, *arguments):
    if before := getattr(function, "before", None):
        before()
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def race(*functions, rounds=5, warm=True):
    """The median time of each function. They take turns, so that a noisy moment hits all alike."""
    times = [[seconds(function) for function in functions] for _ in range(rounds + warm)]
    return [statistics.median(column) for column in zip(*times[warm:], strict=True)]


def per_query(function, queries):
    """The median time of `function` over the queries, once it is warm."""
    time.sleep(0.2)  # The threads of the last contender stop spinning.
    for query in queries[:5]:
        function(query)
    return statistics.median(seconds(function, query) for query in queries)


def watched(*arguments):
    """The seconds that a process takes, and the peak megabytes, less mapped files, of it and of any one child."""
    start, peaks = time.perf_counter(), [0, 0]
    with tempfile.TemporaryFile() as errors:
        process = psutil.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                for each in [process, *process.children()]:
                    memory = each.memory_info()
                    peaks[each is not process] = max(
                        peaks[each is not process], (memory.rss - memory.shared) / 1e6
                    )
            time.sleep(0.01)
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return time.perf_counter() - start, *peaks


def duration(time_taken):
    return f"{time_taken:.3g} s" if time_taken >= 0.9995 else f"{time_taken * 1e3:.3g} ms"


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def comparisons():
    header("What", "cbir", "Beside", "Ratio", "Target")


def faster(what, ours, peer, theirs, target=None):
    """A row for a target of at least `target` times the peer's speed."""
    verdict = "" if target is None else f"≥ {target}×" + missed(theirs / ours < target)
    row(what, duration(ours), f"{peer}: {duration(theirs)}", f"{theirs / ours:.2f}× the speed", verdict)


def within(what, ours, peer, theirs, target=None):
    """A row for a target of at most `target` times the peer's time."""
    verdict = "" if target is None else f"≤ {target}×" + missed(ours / theirs > target)
    row(what, duration(ours), f"{peer}: {duration(theirs)}", f"{ours / theirs:.2f}× the time", verdict)


def under(what, amount, target, unit="MB"):
    row(what, f"{amount:,.0f} {unit}", "", "", f"< {target:,} {unit}" + missed(amount >= target))


def missed(is_missed):
    return ", **missed**" if is_missed else ""
