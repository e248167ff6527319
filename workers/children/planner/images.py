"""Which arrays can be images, and where an image is kept."""

from kernwatch.kernels import Buffer, Image, Scratch
from kernwatch.kernels._kernel import Array
from kernwatch.workers.wire.plans import Texels

_NORMALIZABLE = ("int8", "uint8", "int16", "uint16")
_DTYPES = ("float16", "float32", *_NORMALIZABLE, "int32", "uint32")


def place(arg: Buffer | Scratch) -> str:
    """The key of its memory. An image has memory of its own, so an input can be bound as a buffer too."""
    return f"image {arg.name}" if isinstance(arg, Image) and not arg.over_buffer else arg.name


def describe_image(image: Image, array: Array) -> Texels:
    what = f"Image({image.name!r})"
    if not 2 <= array.ndim <= 4 or array.shape[-1] not in (1, 2, 4):
        raise ValueError(
            f"{what} has the shape {array.shape}, and an image's is (height, width, channels) or (depth, height, "
            "width, channels), with 1, 2 or 4 channels: reshape or pad it with pack="
        )
    if array.dtype.name not in (known := _NORMALIZABLE if image.normalized else _DTYPES):
        kind = "a normalized image" if image.normalized else "an image"
        raise ValueError(f"{what} is {array.dtype}, and {kind} is one of {', '.join(known)}")
    channels, width, height, depth = (*reversed(array.shape), 0, 0)[:4]
    return Texels(
        dtype=array.dtype.name,
        nbytes=array.nbytes,
        channels=channels,
        width=width,
        height=height,
        depth=depth,
        normalized=bool(image.normalized),
        over_buffer=bool(image.over_buffer),
    )
