"""`cbir serve`, over HTTP on loopback.

The clients run on the same cores as the server.
"""

import http.client
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import psutil

import cbir
from benchmarks import inputs
from benchmarks.harness import (
    CBIR,
    command,
    comparisons,
    duration,
    faster,
    missed,
    per_query,
    race,
    row,
    seconds,
    within,
)

SCREEN = 40
CONNECTIONS = 6  # As many as a browser opens to one server.


@contextmanager
def served(index):
    """A server with an empty cache of thumbnails. It is given the second that a browser takes to open."""
    with tempfile.TemporaryDirectory() as cache:
        arguments = [CBIR, "serve", "-i", index, "--port", "0", "--no-open", "-f", "jsonl"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with psutil.Popen(arguments, env=os.environ | {"XDG_CACHE_HOME": cache}, **pipes) as process:
            try:
                server = SimpleNamespace(process=process, **json.loads(process.stdout.readline()))
                time.sleep(1)
                yield server
            finally:
                process.terminate()


class Client(http.client.HTTPConnection):
    def __init__(self, server):
        super().__init__("127.0.0.1", server.port, timeout=60)
        self.authorization = {"Authorization": f"Bearer {server.token}"}

    def ask(self, route, body=None, **keywords):
        self.request(
            "POST" if body else "GET", f"/api/{route}?{urlencode(keywords)}", body, self.authorization
        )
        response = self.getresponse()
        data = response.read()
        if response.status != 200:
            raise OSError(data)
        return json.loads(data) if data.startswith(b"{") else data


def by_an_indexed_picture(small, count=1_000_000):
    """Each row is a random mixture of two photos' `blend` vectors."""
    random, photos = np.random.default_rng(0), np.ascontiguousarray(cbir.open_index(small).vectors("blend"))
    rows = np.empty((count, photos.shape[1]), np.float32)
    for block in np.array_split(rows, 100):
        one, other = photos[random.integers(len(photos), size=(2, len(block)))]
        block[:] = one + random.random((len(block), 1), np.float32) * other
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    file = inputs.written("blend", rows, "served")
    with cbir.open_index(file) as index, served(file) as server, closing(Client(server)) as client:
        paths = [index.paths[at] for at in random.integers(count, size=200)]
        first_page = seconds(lambda: client.ask("list", limit=200))
        own = per_query(index.search, paths)
        times = [seconds(partial(client.ask, "search", image=path)) for path in paths[:5] + paths][5:]
    what = f"By an indexed picture, {count:,} rows"
    within(f"{what}: the median", statistics.median(times), "the library's median", own)
    within(f"{what}: 95% within", np.percentile(times, 95), "the library's median", own, 3)
    row(f"The first page of the list of {count:,}", duration(first_page), "", "", "")
    file.unlink()


def by_an_upload(small):
    photos = inputs.photos("captioned")[:100]
    with served(small) as server, closing(Client(server)) as client:
        ours = per_query(partial(client.ask, "search"), [photo.read_bytes() for photo in photos])
    (one_shot,) = race(command(CBIR, "query", "-i", small, photos[0]))
    faster("By an uploaded photo of 400 px, 1,000 rows", ours, "`cbir query`", one_shot, 15)


def first_screen():
    def make(folder):
        originals = inputs.photos("camera")
        for number in range(SCREEN):
            (folder / f"{number}.jpg").write_bytes(
                originals[number % len(originals)].read_bytes() + b"%d" % number
            )

    def load(server):
        def ask(route, **keywords):
            with closing(Client(server)) as client:
                return client.ask(route, **keywords)

        ask("index")
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(lambda picture: ask("thumbnail", image=picture["path"]), ask("list")["pictures"]))

    index, times = inputs.indexed(inputs.made("screen", make), "blend"), []
    for _ in range(3):
        with served(index) as server:
            times.append([seconds(load, server), seconds(load, server)])
    for state, taken, target in zip(["cold", "cached"], np.median(times, axis=0), [1.5, 0.3], strict=True):
        what = f"The list and {SCREEN} camera JPEGs' thumbnails, {state}"
        row(what, duration(taken), "", "", f"< {target} s" + missed(taken >= target))


def megabytes(process):
    """Of a process and its children, less mapped files."""
    total = 0
    for each in [process, *process.children()]:
        with suppress(psutil.Error):
            total += (memory := each.memory_info()).rss - memory.shared
    return total / 1e6


def under_load(folder, clients=50, length=60):
    """Each update adds or removes files that sort first, so every other row gets a new number."""
    steady, passing, file = folder / "photos/steady", folder / "photos/passing", folder / "cbir.h5"
    shutil.copytree(inputs.DATA / "corel1k", steady)
    cbir.build_index(folder / "photos", file, ["blend"])
    with cbir.open_index(file) as index:
        expected = {path: index.search(path, k=5) for path in index.paths[::5]}

    def is_right(client, path, kind):
        if kind == "thumbnail":
            return thumbnails.setdefault(path, found := client.ask("thumbnail", image=path)) == found
        if kind == "list":
            return client.ask("list", under=steady, limit=50)["total"] == 1000
        keywords = {"image": path} if kind == "path" else {"body": Path(path).read_bytes()}
        hits = client.ask("search", k=5 + (kind == "upload"), under=steady, **keywords)["hits"]
        return [hit["path"] for hit in hits if hit["path"] != path] == [hit.path for hit in expected[path]]

    def work(seed):
        random, outcomes, paths = np.random.default_rng(seed), Counter(), list(expected)
        with closing(Client(server)) as client:
            while time.monotonic() < end:
                kind = random.choice(["path", "upload", "thumbnail", "list"])
                try:
                    outcomes["right" if is_right(client, str(random.choice(paths)), kind) else "wrong"] += 1
                except (OSError, http.client.HTTPException):
                    outcomes["failed"] += 1
                    client.close()
        return outcomes

    thumbnails, memory, others = {}, [], inputs.photos("captioned")
    with served(file) as server, ThreadPoolExecutor(clients) as pool:
        end = time.monotonic() + length
        running = pool.map(work, range(clients))
        while time.monotonic() < end:
            shutil.rmtree(passing, ignore_errors=True)
            passing.mkdir()
            for photo in others[: 1 + len(memory) % 7]:
                shutil.copy(photo, passing)
            command(CBIR, "index", "-i", file, "-j", 1)()
            memory.append(megabytes(server.process))
        outcomes = sum(running, Counter())
    faults = outcomes["failed"] + outcomes["wrong"]
    what = f"{clients} clients for {length} s, during {len(memory)} updates"
    counts = f"{outcomes.total():,} requests: {outcomes['failed']} failed, {outcomes['wrong']} wrong"
    row(what, counts, "", "", "None" + missed(faults))
    early, late = memory[len(memory) // 3], memory[-1]
    row(
        "... its processes' memory at the end",
        f"{late:.0f} MB",
        f"a third of the way: {early:.0f} MB",
        f"{late / early:.2f}×",
        "≤ 1.1×" + missed(late > 1.1 * early),
    )


def main():
    comparisons()
    small = inputs.indexed(inputs.DATA / "corel1k", "blend")
    by_an_indexed_picture(small)
    by_an_upload(small)
    first_screen()
    with tempfile.TemporaryDirectory(dir=inputs.SCRATCH) as folder:
        under_load(Path(folder).resolve())
