"""Every descriptor and metric, as plain data, from the registries."""

import inspect
from collections.abc import Callable
from typing import Any

from cbir import plugins, spec
from cbir.descriptors import FAMILIES, Descriptor, Light
from cbir.metrics import METRICS


def descriptors() -> list[dict[str, Any]]:
    plugins.load_installed()
    return [
        {
            "descriptor": name,
            "dimensions": Descriptor(name).dimensions,
            "metric": Descriptor(name).metric,
            "size": family.size,
            "invariant_to": [light.value for light in Light if light in family.invariant_to],
            "parameters": _parameters(family.function),
            "summary": _summary(family.function),
            "plugin": plugins.defining(family) or None,
        }
        for name, family in sorted(FAMILIES.items())
    ]


def metrics() -> list[dict[str, Any]]:
    plugins.load_installed()
    forms = {
        name: Descriptor(name).form for name, family in sorted(FAMILIES.items()) if not family.local_features
    }
    return [
        {
            "metric": name,
            "parameters": _parameters(kind.__init__),
            "suits": [descriptor for descriptor, form in forms.items() if kind.suits(form)],
            "summary": _summary(kind),
        }
        for name, kind in sorted(METRICS.items())
    ]


def _parameters(function: Callable[..., Any]) -> dict[str, str]:
    """Each option's default, followed by the other words that it accepts."""
    return {
        name: "|".join(dict.fromkeys([spec.show(option.default), *spec.choices(option)]))
        for name, option in spec.parameters(function).items()
    }


def _summary(documented: object) -> str:
    return " ".join((inspect.getdoc(documented) or "").split("\n\n")[0].split())
