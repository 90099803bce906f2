"""`python -m benchmarks [SUITE]...` prints one Markdown table a suite."""

import compileall
import sys
from importlib import import_module
from pathlib import Path

import cbir

USUAL = [
    "quality",
    "copies",
    "indexing",
    "formats",
    "searching",
    "metrics",
    "commands",
    "evaluation",
    "updating",
    "tags",
    "serving",
    "filters",
]
ON_REQUEST = ["classic", "systems", "keypoints", "labels", "analysis", "neural", "approximate", "huge"]

if __name__ == "__main__":
    suites = sys.argv[1:] or USUAL
    if wrong := set(suites) - {*USUAL, *ON_REQUEST}:
        sys.exit(f"no suite {wrong.pop()}; choose from {', '.join(USUAL + ON_REQUEST)}")
    compileall.compile_dir(Path(cbir.__file__).parent, quiet=1)  # As an installed package is.
    for name in suites:
        suite = import_module(f"benchmarks.{name}")
        print(f"\n### {suite.__doc__.splitlines()[0].rstrip('.')}\n", flush=True)
        suite.main()
