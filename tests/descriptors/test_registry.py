"""Built-in descriptors and metrics are imported on first use."""

import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest

from cbir.descriptors import FAMILIES
from cbir.metrics import METRICS


def printed(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("package", "registry"), [("cbir.descriptors", FAMILIES), ("cbir.metrics", METRICS)])
def test_every_built_in_is_declared_under_its_own_module(package, registry):
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        import_module(module.name)
    homes = {name: getattr(entry, "module", entry.__module__) for name, entry in registry.items()}
    assert {name: home for name, home in homes.items() if home.startswith(package)} == registry._homes


def test_only_what_is_used_is_imported():
    program = """
import sys
from cbir.descriptors import FAMILIES, Descriptor
Descriptor.checked("lbp")
assert "gist" in FAMILIES and "gist" in list(FAMILIES)
print(*sys.modules)
"""
    modules = printed(program).split()
    assert {"cbir.descriptors.lbp", "cbir.metrics.overlap"} <= {*modules}
    assert not {"cbir.descriptors.gist", "cbir.metrics.quadratic"} & {*modules}


def test_a_name_is_taken_before_its_module_is_imported():
    program = """
import cbir
for register in cbir.descriptor("gist", metric="l1"), cbir.metric("emd"):
    try:
        register(lambda picture: [0])
    except cbir.UsageError:
        print("refused")
"""
    assert printed(program).split() == ["refused", "refused"]
