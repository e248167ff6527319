"""The legal variants of one case. A variant's "place" is its index among all combinations of the axes."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kernwatch.reports.models import Value, Values

Places = NDArray[np.intp]


class Space:
    def __init__(self, axes: Mapping[str, Sequence[Value]], legal: NDArray[np.bool_]) -> None:
        """`legal` has an entry for each combination, in the order of `itertools.product`."""
        self.axes, self.legal = axes, legal
        self._shape = tuple(map(len, axes.values())) or (1,)

    def choices(self, places: Places) -> Places:
        """A row for each variant, with the index of its value on each axis."""
        return np.stack(np.unravel_index(places, self._shape), axis=-1)[..., : len(self.axes)]

    def variant(self, place: int) -> Values:
        choices = self.choices(np.array([place]))[0]
        return {name: values[index] for (name, values), index in zip(self.axes.items(), choices, strict=True)}

    def place(self, variant: Mapping[str, Value]) -> int | None:
        """None where it is not legal here. An axis that it lacks counts as its first value."""
        place = 0
        for name, values in self.axes.items():
            spelled, wanted = list(map(str, values)), str(variant.get(name, values[0]))
            if wanted not in spelled:
                return None
            place = place * len(values) + spelled.index(wanted)
        return place if self.legal[place] else None

    def neighbours(self, places: Places) -> Places:
        """All combinations that differ from one of these on at most one axis, legal or not."""
        found, stride = [places], len(self.legal)
        for size, choices in zip(self._shape, self.choices(places).T, strict=False):
            stride //= size
            found.append(((places - choices * stride)[:, None] + np.arange(size) * stride).ravel())
        return np.unique(np.concatenate(found))
