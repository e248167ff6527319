"""The description of a Python function to time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from kernwatch.kernels._kernel import _require_list

_CHOICES = {"device": ("cpu", "cuda"), "arrays": (None, "numpy", "torch", "jax", "cupy"), "timing": ("device", "call")}


@dataclass(frozen=True)
class Call:
    """A function that takes the inputs by name, and returns a dict of outputs by name.

    An expected output that it does not return is an input that it updates in place.
    """

    function: Callable[..., Mapping[str, Any] | None]
    _: KW_ONLY
    device: Literal["cpu", "cuda"] = "cpu"
    overwrites: Sequence[str] = ()
    """Inputs that it may use as scratch."""
    prepare: Callable[..., Mapping[str, Any]] | None = None
    """Runs untimed before every call. It takes the inputs by name, and returns the function's arguments by name."""
    arrays: Literal["numpy", "torch", "jax", "cupy"] | None = None
    """The kind of array that it takes, where that is not the kind that `inputs` gives."""
    timing: Literal["device", "call"] = "device"
    """On a GPU, what is compared: the time for which the device is busy, or the whole call's."""

    def __post_init__(self) -> None:
        if not callable(self.function) or not (self.prepare is None or callable(self.prepare)):
            raise TypeError('Call takes a function, not its result: Call(lambda x: {"y": f(x)})')
        _require_list("Call's overwrites", self.overwrites)
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                known = " or ".join(map(repr, filter(None, choices)))
                raise ValueError(f"Call's {name} is {known}, not {getattr(self, name)!r}")
        if self.device == "cuda" and self.arrays == "numpy":
            raise ValueError("NumPy's arrays cannot be on a GPU: give arrays='torch', 'jax' or 'cupy'")
