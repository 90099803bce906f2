"""A container's limits, read from files laid out as the kernel's documentation describes them."""

import math
import os

import pytest

from cbir import container, threads


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(container, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(container, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    container.cpu_quota.cache_clear()
    yield lay_out
    container.cpu_quota.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "9000000 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "125000 50000", "pod/job/cpu.max": "800000 100000"}, 3),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("3:cpuset:/", {}, 64),
    ],
)
def test_threads_obey_the_cpu_quota(groups, membership, files, cores):
    groups(membership, files)
    assert threads.count() == cores


def test_the_lowest_memory_limit_holds(groups):
    assert container.memory_limit() == math.inf  # As on a system without control groups.
    groups("0::/pod/job", {"pod/memory.max": "5000", "pod/job/memory.max": "max"})
    assert container.memory_limit() == 5000
    groups("4:memory:/job", {"memory/job/memory.limit_in_bytes": "7000"})
    assert container.memory_limit() == 7000
