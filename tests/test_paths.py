"""Paths as an index keeps them and as results show them."""

import ntpath
import os
from types import SimpleNamespace

from cbir import paths


def test_windows_paths_may_be_typed_with_either_slash(monkeypatch):
    monkeypatch.setattr(paths, "os", SimpleNamespace(**vars(os) | {"path": ntpath, "sep": "\\"}))
    monkeypatch.setattr(paths, "SEP", b"\\")
    typed = [
        r"C:\photos\2024\a.jpg",
        "C:/photos/2024/a.jpg",
        r"C:\photos/2024/a.jpg",
        "C:/photos/x/../2024/a.jpg",
    ]
    assert set(paths.located(typed)) == {rb"C:\photos\2024\a.jpg"}
