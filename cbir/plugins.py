"""Plug-ins: users' modules that register descriptors and metrics as they are imported.

A plug-in is loaded only because the user names it or has installed it, never because an index names it.
"""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from cbir import spec
from cbir.errors import CbirError, UsageError
from cbir.paths import PathLike

if TYPE_CHECKING:
    from cbir.arrays import Floats
    from cbir.descriptors.base import Descriptor, Family
    from cbir.images.picture import Picture

_PROJECTIONS = 4
_loading = threading.RLock()
_has_loaded_installed = False


class _File(NamedTuple):
    """A plug-in that was named by its path. Workers are sent its source, so they need not see the file."""

    module: str
    path: str
    source: bytes


class _Pickled(NamedTuple):
    """A descriptor from any other module. One that a script or notebook defines is pickled with its code."""

    name: str
    family: bytes


Packed = tuple[_File | _Pickled, ...]
_files: dict[str, _File] = {}
"""The files that have been run, by module name."""


def load_plugin(plugin: PathLike) -> None:
    """Load a Python file, or a module by its name, so that its descriptors and metrics can be used."""
    name = os.fspath(plugin)
    if not (name.endswith(".py") or os.path.dirname(name)):
        _load(name, partial(import_module, name))
        return
    path = os.path.realpath(name)
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the plug-in {name}: {error.strerror}") from None
    module = f"cbir_plugin_{Path(path).stem}"
    while module in _files and _files[module].path != path:
        module += "_"
    _load(name, partial(_run, _File(module, path, source)))


def load_from_environment() -> None:
    """Load the plug-ins that `$CBIR_PLUGINS` lists, separated like the folders of `$PATH`."""
    for name in filter(None, os.environ.get("CBIR_PLUGINS", "").split(os.pathsep)):
        load_plugin(name)


def is_known(text: str, registry: Container[str]) -> bool:
    """Whether a spec's name is in the registry of descriptors or of metrics, or an installed plug-in adds it.

    Finding installed plug-ins takes about as long as a query, so they are loaded only if the name is missing.
    """
    name, _ = spec.split(text)
    if name not in registry:
        load_installed()
    return name in registry


def load_installed() -> None:
    """Load `$CBIR_PLUGINS`, and every entry point of the group `cbir`, once."""
    global _has_loaded_installed
    with _loading:
        if not _has_loaded_installed:
            from importlib.metadata import entry_points

            _has_loaded_installed = True  # A plug-in may itself ask for a name that is not known.
            try:
                load_from_environment()
                for entry in entry_points(group="cbir"):
                    _load(entry.name, entry.load)
            except BaseException:
                _has_loaded_installed = False
                raise


def defining(family: "Family") -> str:
    """The name of the plug-in that defines a descriptor, or "" if cbir does."""
    if family.built_in:
        return ""
    return os.path.basename(_files[family.module].path) if family.module in _files else family.module


def source_of(descriptor: str) -> str:
    """The source of the plug-in that defines a descriptor, as far as it is known, or "" if none is loaded."""
    import inspect

    from cbir.descriptors import FAMILIES

    family = FAMILIES.get(descriptor.partition(":")[0])
    if family and family.module in _files:
        return _files[family.module].source.decode(errors="replace")
    with suppress(OSError, TypeError):
        return inspect.getsource(family.function) if family and not family.built_in else ""
    return ""


def signature(descriptor: "Descriptor") -> tuple[float, ...]:
    """Some numbers that change when a descriptor's results do, so that an index never mixes two versions' vectors.

    There are four for the vector of the descriptor's test picture, four for how that of each further picture
    differs from it, and four for the code of a plug-in file. The last are 0 unless the pictures reveal nothing:
    results are random, or the same for all of them, as a face detector's would be.
    """
    import numpy as np

    def projected(picture: "Picture") -> "Floats | None":
        result, again = descriptor(picture), descriptor(picture)
        if descriptor.family.local_features:
            result = np.bincount(result["word"], minlength=1)
        elif not np.allclose(result, again, 1e-4, 1e-6):
            return None
        noise = np.random.RandomState(0)  # Unlike `default_rng`, its numbers are the same in every NumPy.
        return np.asarray(noise.standard_normal((_PROJECTIONS, len(result))) @ result)

    with blaming(descriptor.name, "a test picture"):
        first = projected(picture := descriptor.test_picture())
    numbers = np.zeros((4, _PROJECTIONS))
    if first is not None:
        numbers[0] = first
        for row, other in enumerate(_further_pictures(picture.width), 1):
            with suppress(Exception, SystemExit):  # A descriptor may be meant for pictures of one shape.
                numbers[row] = 0 if (its := projected(other)) is None else its - first
    if not numbers[1:].any() and (file := _files.get(descriptor.family.module)):
        numbers[-1] = np.array([*_code_hash(file)]) * (1 + np.abs(numbers[0]).max())
    return tuple(numbers.ravel().tolist())


def _further_pictures(side: int) -> Iterator["Picture"]:
    """What the first test picture is not: upright, smooth, finely textured and tinted; and small, dark and grey."""
    import numpy as np
    from PIL import Image

    from cbir.images.picture import Picture

    y, x = np.mgrid[:side, : max(1, side * 2 // 3)]
    disc = (x - side // 4) ** 2 + (y - side // 3) ** 2 < side**2 // 30
    grain = np.random.RandomState(0).randint(0, 32, x.shape)
    tinted = np.dstack([255 - y * 90 // side, x * 250 // side + grain, np.where(disc, 220, grain)]).astype(
        np.uint8
    )
    yield Picture(Image.fromarray(tinted))
    corner = tinted[: max(1, side // 2), : max(1, side // 2), 2]
    yield Picture(Image.fromarray(corner // 4).convert("RGB"))


def _code_hash(file: _File) -> bytes:
    """A hash that comments and layout do not change."""
    import ast
    from hashlib import shake_128

    return shake_128(ast.unparse(ast.parse(file.source)).encode()).digest(_PROJECTIONS)


def same_signature(one: Sequence[float], other: Sequence[float]) -> bool:
    """Whether two signatures are of one version of a descriptor, by the test pictures that both cover."""
    if not (one and other):
        return not (one or other)
    rounding = 1e-5 * max(map(abs, one[:_PROJECTIONS]))
    for start in range(0, min(len(one), len(other)), _PROJECTIONS):
        ours, theirs = one[start : start + _PROJECTIONS], other[start : start + _PROJECTIONS]
        tolerance = max(1e-3 * max(map(abs, ours)), rounding)
        if any(abs(a - b) > tolerance for a, b in zip(ours, theirs, strict=True)):
            return False
    return True


def pack(families: Iterable["Family"]) -> Packed:
    """What another process needs in order to use these descriptors."""
    packed: list[_File | _Pickled] = []
    for family in families:
        if family.module in _files:
            packed.append(_files[family.module])
        elif not family.built_in:
            import cloudpickle

            try:
                packed.append(_Pickled(family.name, cloudpickle.dumps(family)))
            except Exception as error:
                raise CbirError(
                    f"cannot send the descriptor {family.name} to the workers ({error}); "
                    "define it in a file of its own, and load that with cbir.load_plugin"
                ) from error
    return tuple(packed)


def unpack(packed: Packed) -> None:
    """Register what `pack` gave, in place of any earlier version that a long-lived worker has."""
    for plugin in packed:
        if isinstance(plugin, _File):
            _load(plugin.path, partial(_run, plugin))
        else:
            _load(f"that defines {plugin.name}", partial(_register, plugin))


@contextmanager
def blaming(descriptor: str, subject: str) -> Iterator[None]:
    """Turn an exception in a descriptor's code into an error that names it, and what it was describing."""
    try:
        yield
    except (CbirError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise failure(f"the descriptor {descriptor} failed on {subject}", error) from error


def failure(message: str, error: BaseException) -> CbirError:
    """The error for an exception in a user's code. Its traceback is a note, which survives pickling."""
    failed = CbirError(
        f"{message}: {''.join(traceback.format_exception_only(error)).strip().splitlines()[-1]}"
    )
    failed.add_note("".join(traceback.format_exception(error)).rstrip())
    return failed


def _load(name: str, load: Callable[[], object]) -> None:
    try:
        with _loading, redirect_stdout(sys.stderr):  # What a plug-in prints is no result.
            load()
    except CbirError as error:
        raise type(error)(f"cannot load the plug-in {name}: {error}") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            raise UsageError(f"there is no plug-in {name}; give a .py file, or an installed module") from None
        raise failure(f"cannot load the plug-in {name}", error) from error


def _run(file: _File) -> None:
    """Run a plug-in file as a module, in place of any earlier version of it."""
    from cbir.descriptors import FAMILIES
    from cbir.metrics import METRICS

    if _files.get(file.module) == file:
        return
    for name in [name for name, family in FAMILIES.loaded.items() if family.module == file.module]:
        del FAMILIES[name]
    for name in [name for name, kind in METRICS.loaded.items() if kind.__module__ == file.module]:
        del METRICS[name]
    _files.pop(file.module, None)
    module = sys.modules[file.module] = ModuleType(file.module)
    module.__file__ = file.path
    if (folder := os.path.dirname(file.path)) not in sys.path:
        sys.path.append(folder)  # Like a script, it may import the modules beside it.
    exec(compile(file.source, file.path, "exec"), vars(module))
    _files[file.module] = file


def _register(plugin: _Pickled) -> None:
    from cbir.descriptors import FAMILIES

    FAMILIES[plugin.name] = _unpickled(plugin.family)


@cache
def _unpickled(data: bytes) -> "Family":
    import pickle

    family: Family = pickle.loads(data)
    return family
