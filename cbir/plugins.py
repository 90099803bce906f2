"""Plug-ins: users' modules that register descriptors and metrics as they are imported.

A plug-in is loaded only because the user names it or has installed it, never because an index names it.
"""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from cbir import spec
from cbir.errors import CbirError, UsageError
from cbir.paths import PathLike
from cbir.registry import DESCRIPTORS, METRICS

_loading = threading.RLock()
_has_loaded_installed = False


class _Family(Protocol):
    """What this module needs of a registered descriptor."""

    @property
    def name(self) -> str: ...
    @property
    def module(self) -> str: ...
    @property
    def function(self) -> Callable[..., Any]: ...
    @property
    def built_in(self) -> bool: ...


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


def defining(family: _Family) -> str:
    """The name of the plug-in that defines a descriptor, or "" if cbir does."""
    if family.built_in:
        return ""
    return os.path.basename(_files[family.module].path) if family.module in _files else family.module


def file_source(family: _Family) -> bytes | None:
    """The source of the plug-in file that defines a descriptor, if one does."""
    return _files[family.module].source if family.module in _files else None


def source_of(family: _Family) -> str:
    """The source of the plug-in that defines a descriptor, as far as it is known, or "" if cbir defines it."""
    if family.built_in:
        return ""
    if source := file_source(family):
        return source.decode(errors="replace")
    import inspect

    with suppress(OSError, TypeError):
        return inspect.getsource(family.function)
    return ""


def pack(families: Iterable[_Family]) -> Packed:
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


def loaded_files() -> Packed:
    """Every plug-in that was named by its path, in the form that `pack` gives."""
    return tuple(_files.values())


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
        with _loading, redirect_stdout(sys.stderr):  # Keep what a plug-in prints out of the results.
            load()
    except CbirError as error:
        raise type(error)(f"cannot load the plug-in {name}: {error}") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            raise UsageError(f"there is no plug-in {name}; give a .py file, or an installed module") from None
        raise failure(f"cannot load the plug-in {name}", error) from error


def _run(file: _File) -> None:
    """Run a plug-in file as a module, in place of any earlier version of it."""
    if _files.get(file.module) == file:
        return
    for name in [name for name, family in DESCRIPTORS.loaded.items() if family.module == file.module]:
        del DESCRIPTORS[name]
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
    DESCRIPTORS[plugin.name] = _unpickled(plugin.family)


@cache
def _unpickled(data: bytes) -> _Family:
    import pickle

    family: _Family = pickle.loads(data)
    return family
