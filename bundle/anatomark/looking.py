"""The order of a localizer's looks. Its steps are torch code in `networks`, and ONNX graphs of that in `runtime`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from anatomark import geometry

Array = Any  # a tensor or a NumPy array, whichever the steps work on
MOST_LOOKS = 4
CLEAR = 0.7  # the mean focus of a small glance that need not be taken again at full size


class Look(NamedTuple):
    to_image: Array  # the map from the views to the images
    views: Array
    output: Array  # of the backbone
    correction: Array  # the map from the aligned view to this one
    aligned: bool
    focus: float  # the landmarks' mean


class Looking:
    """Looks at the whole image, then again at the subject aligned to the mean shape.

    A look that turns out to be badly aligned is taken again. With `looks=1` there is no alignment.
    """

    view: list[int]
    looks: int
    glance_sizes: list[list[int]]  # to try in turn; the last is the view

    def receive(self, images: Any) -> Array:
        """From NumPy."""
        return images

    def release(self, values: Array) -> Any:
        """To NumPy."""
        return values

    def whole(self, images: Array, size: Sequence[int]) -> Array:
        """The map from a view of the whole of each image."""
        raise NotImplementedError

    def views(self, images: Array, to_image: Array, size: Sequence[int]) -> Array:
        raise NotImplementedError

    def backbone_output(self, views: Array) -> Array:
        raise NotImplementedError

    def survey(self, output: Array, size: Sequence[int], first: bool) -> tuple[Array, Array, Array]:
        """A `Look`'s last three fields."""
        raise NotImplementedError

    def findings(self, look: Look, samples: int = 0) -> dict[str, Array]:
        """In the view's pixels. With `samples`, the view is read that many times with dropout."""
        raise NotImplementedError

    def _look_through(self, images: Array, to_image: Array, size: Sequence[int], first: bool) -> Look:
        views = self.views(images, to_image, size)
        output = self.backbone_output(views)
        correction, aligned, focus = self.survey(output, size, first)
        return Look(to_image, views, output, correction, bool(aligned), float(focus))

    def glance(self, images: Array) -> Look:
        """The first look, at the whole of each image."""
        for size in self.glance_sizes:
            if (look := self._look_through(images, self.whole(images, size), size, True)).focus >= CLEAR:
                break
        return look

    def look(self, images: Array, first: Look | None = None) -> Look:
        """The last look. `first` is the `glance` at these images, if it has been taken."""
        look = first or self.glance(images)
        for number in range(1, MOST_LOOKS if self.looks > 1 else 1):
            if number >= self.looks and look.aligned:
                break
            look = self._look_through(images, look.to_image @ look.correction, self.view, False)
        return look

    def locate(self, images: Array, first: Look | None = None, samples: int = 0) -> dict[str, Array]:
        """The findings, in the images' pixels."""
        look = self.look(images, first)
        return geometry.moved(self.findings(look, samples), look.to_image)
