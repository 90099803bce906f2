"""Every descriptor, metric and group as plain data, from the registries. Their definitions are their docstrings."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

from cbir import plugins, spec
from cbir.descriptors import FAMILIES, Descriptor, Light, groups
from cbir.errors import unknown
from cbir.metrics import METRICS

Entry = dict[str, Any]
"""Its first key is its kind: `descriptor`, `metric`, `group` or `topic`. That key's value is its name."""

TOPICS = {
    "options": "cbir.descriptors.pooling",
    "spaces": "cbir.images.spaces",
    "object": "cbir.descriptors.silhouette",
    "color-sift": "cbir.descriptors.color_sift",
    "metrics": "cbir.metrics",
}
"""What several definitions share, and the module whose docstring says it."""


def names() -> list[str]:
    """Everything that `lookup` knows."""
    plugins.load_installed()
    return sorted({*FAMILIES, *METRICS, *groups.GROUPS, *TOPICS})


def lookup(text: str) -> list[Entry]:
    """The entries of a name, less any options. There are two where a descriptor has a metric of the same name."""
    plugins.load_installed()
    name, _ = spec.split(text)
    entries = [_descriptor(name)] if name in FAMILIES else []
    if name in METRICS:
        entries.append(_metric(name))
    if groups.group_name(name) in groups.GROUPS:
        entries.append(_group(groups.group_name(name)))
    if name in TOPICS:
        entries.append(_topic(name))
    if not entries:
        raise unknown("name", name, names(), "`cbir methods` lists them")
    return entries


def descriptors() -> list[Entry]:
    plugins.load_installed()
    return [_descriptor(name) for name in sorted(FAMILIES)]


def metrics() -> list[Entry]:
    plugins.load_installed()
    return [_metric(name) for name in sorted(METRICS)]


def _descriptor(name: str) -> Entry:
    family, default = FAMILIES[name], Descriptor(name)
    return {
        "descriptor": name,
        "dimensions": default.dimensions,
        "metric": default.metric,
        "size": family.size,
        "invariant_to": [light.value for light in Light if light in family.invariant_to],
        "parameters": _parameters(family.function),
        "metrics": [metric for metric in sorted(METRICS) if _suits(metric, default)],
        "plugin": plugins.defining(family) or None,
        **_documentation(family.function),
    }


def _metric(name: str) -> Entry:
    return {
        "metric": name,
        "parameters": _parameters(METRICS[name].__init__),
        "suits": [descriptor for descriptor in sorted(FAMILIES) if _suits(name, Descriptor(descriptor))],
        **_documentation(METRICS[name]),
    }


def _group(name: str) -> Entry:
    summary = groups.SUMMARIES[name]
    members = list(groups.GROUPS[name])
    return {"group": name, "members": members, "summary": summary, "definition": f"{summary}\n\n{groups.USE}"}


def _topic(name: str) -> Entry:
    return {"topic": name, **_documentation(import_module(TOPICS[name]))}


def _suits(metric: str, descriptor: Descriptor) -> bool:
    return not descriptor.family.local_features and METRICS[metric].suits(descriptor.form)


def _parameters(function: Callable[..., Any]) -> dict[str, str]:
    """Each option's default, followed by the other words that it accepts."""
    return {
        name: "|".join(dict.fromkeys([spec.show(option.default), *spec.choices(option)]))
        for name, option in spec.parameters(function).items()
    }


def _documentation(documented: object) -> dict[str, str]:
    """The first paragraph of a docstring, and the whole. A class does not take its parent's."""
    definition = inspect.cleandoc(documented.__doc__ or "")
    return {"summary": " ".join(definition.split("\n\n")[0].split()), "definition": definition}
