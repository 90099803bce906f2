"""Which matrices an index should have after an update."""

from collections.abc import Iterable, Mapping

from cbir.descriptors import DEFAULT, Descriptor
from cbir.errors import UsageError, unknown
from cbir.store.contents import Column


def choose_columns(
    stored: Mapping[str, Column], added: Iterable[Descriptor], dropped: Iterable[str], size: int | None
) -> list[Column]:
    """The stored columns less the dropped, and then the added. `size` applies to the added, or else to all."""
    wanted = {descriptor.name: descriptor for descriptor in added}
    columns = dict(stored)
    for text in dropped:
        name = text if text in stored else Descriptor(text).name
        if name not in stored:
            raise unknown("stored descriptor", name, stored)
        columns.pop(name, None)
    if stored and not columns and not wanted:
        raise UsageError("that would drop every descriptor; add another with -d, or delete the index")
    if not wanted and (size is not None or not columns):
        wanted = {name: Descriptor(name) for name in columns or [DEFAULT]}
    for name, descriptor in wanted.items():
        usual = columns[name].size if name in columns else descriptor.family.size
        weights = columns[name].weights if name in columns else descriptor.weights
        columns[name] = Column(name, usual if size is None else size, weights)
    return list(columns.values())
