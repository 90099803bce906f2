"""What an index records about each of its descriptors."""

from typing import Literal, NamedTuple

from cbir import plugins, spec
from cbir.descriptors import FAMILIES, Descriptor
from cbir.descriptors.signatures import same_signature, signature
from cbir.errors import CbirError

BUILT_IN, IMPORTED = "cbir", "imported"


class DescriptorInfo(NamedTuple):
    """How a stored descriptor was made, and how to compare its vectors."""

    name: str
    """With its parameters, such as `hist:space=lab`."""
    size: int
    """The working size in pixels."""
    weights: str
    """An identifier of the model weights or other learned parameters, if the descriptor has any."""
    dimensions: int
    """The length of a vector or, for a variable-length descriptor, the number of visual words."""
    metric: str
    """The default metric."""
    kind: Literal["matrix", "variable-length"] = "matrix"
    origin: str = BUILT_IN
    """`cbir`, `imported`, or `plug-in NAME`."""
    signature: tuple[float, ...] = ()
    """For a plug-in's descriptor, a few numbers that change when its definition does."""

    @classmethod
    def of(cls, descriptor: Descriptor, size: int | None = None) -> "DescriptorInfo":
        """What an index stores about a descriptor that it computes. The default `size` is the descriptor's own."""
        family, plugin = descriptor.family, plugins.defining(descriptor.family)
        return cls(
            descriptor.name,
            family.size if size is None else size,
            descriptor.weights,
            family.local_features.words if family.local_features else descriptor.dimensions,
            descriptor.metric,
            "variable-length" if family.local_features else "matrix",
            f"plug-in {plugin}" if plugin else BUILT_IN,
            signature(descriptor) if plugin else (),
        )

    @property
    def is_available(self) -> bool:
        """Whether this process has the code that made the vectors."""
        if self.origin in (BUILT_IN, IMPORTED):
            return self.origin == BUILT_IN and spec.split(self.name)[0] in FAMILIES
        return plugins.is_known(self.name, FAMILIES) and not FAMILIES[spec.split(self.name)[0]].built_in

    def is_compatible(self, other: "DescriptorInfo") -> bool:
        """Whether vectors made in these two ways may share a matrix."""
        return (self.name, self.size, self.weights, self.dimensions) == (
            other.name,
            other.size,
            other.weights,
            other.dimensions,
        ) and same_signature(self.signature, other.signature)

    def describer(self, model_folders: tuple[str, ...] = ()) -> Descriptor:
        """The descriptor that makes more such vectors. It is an error if it is missing, or has changed."""
        name = self.name
        if not self.is_available:
            raise CbirError(f"cannot describe an image by {name}: {self.why_unavailable}")
        descriptor = Descriptor(name, model_folders)
        if descriptor.weights != self.weights:
            change = f"with other weights ({self.weights}, not {descriptor.weights})"
        elif self.signature and not self.is_compatible(self.of(descriptor, self.size)):
            change = f"by another version of the {self.origin}"
        else:
            return descriptor
        program = "cbir --plugin FILE_OR_MODULE" if self.signature else "cbir"
        raise CbirError(
            f"the index's {name} vectors were made {change}; go back to that, "
            f"or describe the photos again with `{program} index -i INDEX --drop {name} -d {name}`"
        )

    def check_plugin(self, model_folders: tuple[str, ...] = ()) -> None:
        """Raise an error if the plug-in is loaded and no longer computes the vectors that are stored."""
        if self.signature and self.is_available:
            self.describer(model_folders)

    @property
    def why_unavailable(self) -> str:
        if self.origin == IMPORTED:
            return "its vectors were computed elsewhere and imported"
        if self.origin == BUILT_IN:
            return "it belongs to a newer cbir; upgrade cbir"
        return f"it comes from the {self.origin}, which is not loaded; run `cbir --plugin FILE_OR_MODULE ...`"

    def __str__(self) -> str:
        weights = f", weights {self.weights}" if self.weights else ""
        signature = (
            f", from the version of the {self.origin} with signature {self.signature[0]:.4g}"
            if self.signature
            else ""
        )
        return f"{self.name} ({self.dimensions} numbers at {self.size} px{weights}{signature})"
