"""Imports point down the list in docs/development.md, and make no circle. Imports inside functions count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

TOP = Path(__file__).parents[1]
LAYERS = [
    {"cli", "server"},
    {"report"},
    {"api"},
    {"evaluation", "copies", "analysis"},
    {"indexing"},
    {"search"},
    {"keypoints"},
    {"store"},
    {"files"},
    {"descriptors", "models", "metrics", "plugins"},
    {"images"},
]
FILES = {
    ".".join(file.relative_to(TOP).with_suffix("").parts).removesuffix(".__init__"): file
    for file in TOP.glob("cbir/**/*.py")
}


def imports(file):
    found = set()
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module in FILES:
            names = {f"{node.module}.{alias.name}" for alias in node.names}
            found |= {name if name in FILES else node.module for name in names}
    return found - {"cbir"}  # Its names are lazy.


GRAPH = {
    module: imports(file) - {module}
    for module, file in FILES.items()
    if module not in ("cbir", "cbir.__main__")
}


def depth(module):
    return next((at for at, layer in enumerate(LAYERS) if module.split(".")[1] in layer), len(LAYERS))


def test_no_import_points_up():
    assert depth("cbir.api") < depth("cbir.search.scan") and "cbir.search.searcher" in GRAPH["cbir.api"]
    assert [(one, other) for one in GRAPH for other in GRAPH[one] if depth(other) < depth(one)] == []


def test_there_is_no_circle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(GRAPH)
