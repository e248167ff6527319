"""OpenCL's images and samplers."""

from typing import Any

import numpy as np
import pyopencl as cl

from kernwatch.workers.backends.opencl.devices import query_device
from kernwatch.workers.backends.opencl.parameters import Parameter
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Sampling, Texels

_PITCH_ALIGNMENT = 0x104A
_DIMENSIONS = {
    "image1d_t": 1,
    "image1d_buffer_t": 1,
    "image1d_array_t": 2,
    "image2d_t": 2,
    "image2d_array_t": 3,
    "image3d_t": 3,
}
_ADDRESS_MODES = {
    "edge": cl.addressing_mode.CLAMP_TO_EDGE,
    "border": cl.addressing_mode.CLAMP,
    "repeat": cl.addressing_mode.REPEAT,
    "mirror": cl.addressing_mode.MIRRORED_REPEAT,
}


def as_declared(name: str, texels: Texels, parameter: Parameter) -> Texels:
    """The image with what the kernel's parameter says of it."""
    declared = f"{parameter.name} is an {parameter.type}"
    if (dimensions := _DIMENSIONS.get(parameter.type, len(texels.extent))) != len(texels.extent):
        shape = ", ".join(["depth", "height", "width"][-dimensions:])
        given = f"Image({name!r}) has the shape {texels.shape}"
        raise Failed("build_failed", f"{declared} and takes an array of ({shape}, channels), but {given}")
    if parameter.type == "image1d_buffer_t" and not texels.over_buffer:
        raise Failed("build_failed", f"{declared}, but Image({name!r}) lacks over_buffer=True")
    if texels.over_buffer and parameter.type in _DIMENSIONS.keys() - {"image1d_buffer_t", "image2d_t"}:
        raise Failed("build_failed", f"{declared}, which cannot lie over a buffer")
    return texels.model_copy(
        update={"layered": "array" in parameter.type, "storage": texels.storage or parameter.written}
    )


def _format(texels: Texels) -> Any:
    dtype, order = np.dtype(texels.dtype), getattr(cl.channel_order, "RGBA"[: texels.channels])
    if dtype.kind == "f":
        return cl.ImageFormat(order, cl.channel_type.FLOAT if dtype.itemsize == 4 else cl.channel_type.HALF_FLOAT)
    prefix = {"i": ("SIGNED", "SNORM"), "u": ("UNSIGNED", "UNORM")}[dtype.kind][texels.normalized]
    return cl.ImageFormat(order, getattr(cl.channel_type, f"{prefix}_INT{8 * dtype.itemsize}"))


def _type_and_limits(device: Any, texels: Texels) -> tuple[int, list[int]]:
    types, flat = cl.mem_object_type, [device.image2d_max_width, device.image2d_max_height]
    match len(texels.extent), texels.layered:
        case 1, _ if texels.over_buffer:
            return types.IMAGE1D_BUFFER, [device.image_max_buffer_size]
        case 1, _:
            return types.IMAGE1D, flat[:1]
        case 2, True:
            return types.IMAGE1D_ARRAY, [flat[0], device.image_max_array_size]
        case 2, False:
            return types.IMAGE2D, flat
        case 3, True:
            return types.IMAGE2D_ARRAY, [*flat, device.image_max_array_size]
    return types.IMAGE3D, [device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth]


def _require_rows_over_a_buffer(device: Any, texels: Texels) -> None:
    if "cl_khr_image2d_from_buffer" not in device.extensions:
        raise Failed("unsupported", "this device has no 2D images over a buffer (cl_khr_image2d_from_buffer)")
    if texels.width % (alignment := int.from_bytes(query_device(device, _PITCH_ALIGNMENT, 4) or b"", "little") or 1):
        raise Failed("unsupported", f"an image over a buffer is a multiple of {alignment} wide here: pad it with pack=")


def make_image(context: Any, texels: Texels, buffer: Any = None) -> Any:
    """With memory of its own, or over the buffer."""
    (device,) = context.devices
    if not device.image_support:
        raise Failed("unsupported", "this device has no images")
    type_, limits = _type_and_limits(device, texels)
    format_, flags = _format(texels), cl.mem_flags.READ_WRITE if texels.storage else cl.mem_flags.READ_ONLY
    if format_ not in cl.get_supported_image_formats(context, flags, type_):
        raise Failed("unsupported", f"this device has no such image with {texels.channels} channels of {texels.dtype}")
    if any(size > most for size, most in zip(texels.extent, limits, strict=True)):
        raise Failed("unsupported", f"an image of {list(texels.extent)} is over this device's limit of {limits}")
    if texels.nbytes > device.max_mem_alloc_size:
        raise Failed("unsupported", f"an image of the shape {texels.shape} is over this device's limit on memory")
    if texels.over_buffer and texels.height:
        _require_rows_over_a_buffer(device, texels)

    sides, described = list(texels.extent), cl.ImageDescriptor()
    layers = sides.pop() if texels.layered else 0
    described.shape, described.pitches = (*sides, 0, 0)[:3], (0, 0)
    described.image_type, described.array_size = type_, layers  # after the shape, which overwrites it
    described.num_mip_levels = described.num_samples = 0
    described.buffer = buffer
    return cl.Image(context, flags, format_, desc=described)


class OwnImage:
    """An image with memory of its own."""

    def __init__(self, context: Any, texels: Texels) -> None:
        self.image, self.size = make_image(context, texels), texels.nbytes
        self.whole = {"origin": (0, 0, 0), "region": (*texels.extent, 1, 1)[:3]}


def make_sampler(context: Any, sampling: Sampling) -> Any:
    filter_ = cl.filter_mode.LINEAR if sampling.filter == "linear" else cl.filter_mode.NEAREST
    return cl.Sampler(context, sampling.normalized_coordinates, _ADDRESS_MODES[sampling.address], filter_)
