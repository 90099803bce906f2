"""From an image to its vectors by several descriptors. Indexing, queries and `describe` all come this way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from cbir import plugins
from cbir.arrays import Array
from cbir.descriptors import DEFAULT, Descriptor
from cbir.descriptors.base import check_size
from cbir.errors import CbirError
from cbir.images.decode import Decoded, ImageLike, load_sizes
from cbir.images.picture import Picture
from cbir.models import Weights, model_folders

Started = dict[str, Any]
"""What `Descriptor.start` gave for one picture, by descriptor."""


class Describer:
    """Some descriptors, each with its working size.

    The work has three steps, so that pictures can be batched: `decode` and `start` each, and `finish` them together.
    """

    def __init__(self, descriptors: Iterable[tuple[Descriptor, int]]) -> None:
        pairs = list(descriptors)
        self._descriptors = {descriptor.name: descriptor for descriptor, _ in pairs}
        self.sizes = {descriptor.name: size for descriptor, size in pairs}

    def decode(self, load: Callable[[Iterable[int]], Decoded]) -> tuple[Decoded, dict[str, Picture]]:
        """The picture for each descriptor. `load` decodes one image at some working sizes."""
        decoded = load(self.sizes.values())
        sizes = {
            name: self._descriptors[name].working_size(decoded.full_size, size)
            for name, size in self.sizes.items()
        }
        larger = set(sizes.values()) - decoded.pictures.keys()
        pictures = decoded.pictures | load(larger).pictures if larger else decoded.pictures
        return decoded, {name: pictures[size] for name, size in sizes.items()}

    def start(self, pictures: Mapping[str, Picture], subject: Callable[[], str]) -> Started:
        """Do each descriptor's work on one picture. `subject` names the picture, if a descriptor fails on it."""
        started = {}
        for name, picture in pictures.items():
            try:
                started[name] = self._descriptors[name].start(picture)
            except MemoryError:
                raise
            except CbirError as error:
                raise type(error)(f"cannot describe {subject()}: {error}") from error
            except (Exception, SystemExit) as error:
                raise plugins.failure(f"the descriptor {name} failed on {subject()}", error) from error
        return started

    def finish(self, started: Sequence[Started], subject: str = "an image") -> dict[str, Any]:
        """For each descriptor, the (n, D) vectors of the pictures that it was started on, or a list of `Local`."""
        finished = {}
        for name, descriptor in self._descriptors.items():
            if parts := [each[name] for each in started if name in each]:
                with plugins.blaming(name, subject):
                    finished[name] = parts if descriptor.family.local_features else descriptor.finish(parts)
        return finished

    def started(self, image: ImageLike) -> Started:
        """`decode` and `start` for an image of any kind."""
        pictures = self.decode(partial(load_sizes, image))[1] if self.sizes else {}
        return self.start(pictures, lambda: image if isinstance(image, str) else "the image")


def describe(
    image: ImageLike,
    descriptor: str = DEFAULT,
    *,
    size: int | None = None,
    weights: Weights = None,
) -> Array:
    """What an index would store for a path, a PIL image or an RGB array.

    That is a float32 vector or, for local features such as `keypoints`, an array of records.

    Args:
        size: The longest side to which the image is first reduced; 0 keeps every pixel.
        weights: A folder, or several, with a pretrained model to use in place of a download.
    """
    chosen = Descriptor.checked(descriptor, model_folders(weights))
    describer = Describer([(chosen, chosen.family.size if size is None else check_size(size))])
    result = describer.finish([describer.started(image)])[chosen.name][0]
    vector: Array = result.features if chosen.family.local_features else result
    return vector
