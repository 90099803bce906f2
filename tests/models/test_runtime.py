"""How sessions are opened and run, against a stand-in for ONNX Runtime that records what it is asked."""

import platform
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from cbir.models import runtime
from cbir.models.dinov2 import DINOV2

PICTURE = np.zeros((1, 2, 2, 3), np.uint8)


@pytest.mark.parametrize(
    ("machine", "expected"), [("x86_64", [False, True]), ("arm64", [True]), ("aarch64", [True])]
)
def test_weights_are_repacked_midway_only_where_that_changes_no_number(machine, expected, monkeypatch):
    opened, session = [], SimpleNamespace(run=lambda *_: [np.ones((1, 4), np.float32)])
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(runtime.Network, "_open", lambda _, graph, packed: opened.append(packed) or session)
    network = runtime.Network(DINOV2, ("", None), ())
    for _ in range(2 * runtime.PACK_AFTER):
        network.embed_pictures(PICTURE)
    assert opened == expected


@pytest.mark.parametrize(("gpus", "overlap"), [((), True), (("DmlExecutionProvider",), False)])
def test_runs_on_a_gpu_take_turns(gpus, overlap, monkeypatch):
    both_running, met = threading.Barrier(2), []

    def run(*_):
        with suppress(threading.BrokenBarrierError):
            met.append(both_running.wait(30 if overlap else 0.2))
        return [np.ones((1, 4), np.float32)]

    monkeypatch.setattr(runtime.Network, "_open", lambda *_: SimpleNamespace(run=run))
    networks = [runtime.Network(DINOV2, ("", None), gpus) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda network: network.embed_pictures(PICTURE), networks))
    assert bool(met) == overlap
