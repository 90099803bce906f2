"""A registry that imports a built-in entry's module when that entry is first asked for."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")


class Registry(MutableMapping[str, T]):
    """Descriptors or metrics by name. Listing the names imports nothing, so a query loads only what it uses."""

    def __init__(self) -> None:
        self.loaded: dict[str, T] = {}
        """The entries whose modules have run."""
        self._homes: dict[str, str] = {}

    def declare(self, package: str, modules: Mapping[str, Sequence[str]]) -> None:
        """Say which names each module of a package registers."""
        self._homes |= {name: f"{package}.{module}" for module, names in modules.items() for name in names}

    def __getitem__(self, name: str) -> T:
        if name not in self.loaded and name in self._homes:
            import_module(self._homes[name])
        return self.loaded[name]

    def __setitem__(self, name: str, entry: T) -> None:
        self.loaded[name] = entry

    def __delitem__(self, name: str) -> None:
        del self.loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self.loaded or name in self._homes

    def __iter__(self) -> Iterator[str]:
        return iter([*self._homes | self.loaded])

    def __len__(self) -> int:
        return len(self._homes | self.loaded)


# `descriptors` and `metrics` fill these, and give them their types. `plugins` replaces entries in them.
DESCRIPTORS: Registry[Any] = Registry()
METRICS: Registry[Any] = Registry()
