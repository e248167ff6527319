"""Which format an image gets from its array and its shader, and whether the two agree."""

import numpy as np

from kernwatch.workers.backends.vulkan.needs import Binding
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Texels

_QUALIFIERS = """unknown rgba32f rgba16f r32f rgba8 rgba8_snorm rg32f rg16f r11f_g11f_b10f r16f rgba16 rgb10_a2 rg16 rg8
r16 r8 rgba16_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i r32i rg32i rg16i rg8i r16i r8i
rgba32ui rgba16ui rgba8ui r32ui rgb10_a2ui rg32ui rg16ui rg8ui r16ui r8ui r64ui r64i"""
"""GLSL's names for SPIR-V's image formats, in order."""
_NUMBERS = {"f": "floats", "i": "signed integers", "u": "unsigned integers"}
_SUFFIXES = {
    ("f", False): ("f", "SFLOAT"),
    ("i", False): ("i", "SINT"),
    ("u", False): ("ui", "UINT"),
    ("i", True): ("_snorm", "SNORM"),
    ("u", True): ("", "UNORM"),
}
"""In GLSL and in Vulkan, by the kind of number and whether it is normalized."""


def qualifier(texels: Texels) -> str:
    dtype = np.dtype(texels.dtype)
    return f"{'rgba'[: texels.channels]}{8 * dtype.itemsize}{_SUFFIXES[dtype.kind, texels.normalized][0]}"


def format_name(texels: Texels) -> str:
    dtype = np.dtype(texels.dtype)
    channels = "".join(f"{channel}{8 * dtype.itemsize}" for channel in "RGBA"[: texels.channels])
    return f"VK_FORMAT_{channels}_{_SUFFIXES[dtype.kind, texels.normalized][1]}"


def as_bound(name: str, texels: Texels, binding: Binding) -> Texels:
    """The image with what the shader says of it. Small integers that it takes as floats are normalized."""
    image, dtype = binding.image, np.dtype(texels.dtype)
    assert image is not None

    def misfit(declared: str, given: str) -> Failed:
        return Failed("build_failed", f"{binding.name} {declared}, but Image({name!r}) {given}")

    if len(texels.extent) != image.dimensions:
        shape = ", ".join(["depth", "height", "width"][-image.dimensions :])
        raise misfit(f"takes an array of ({shape}, channels)", f"has the shape {texels.shape}")
    if image.over_buffer and not texels.over_buffer:
        raise misfit("is a texel buffer", "lacks over_buffer=True")
    if texels.over_buffer and not image.over_buffer:
        raise Failed("unsupported", f"Vulkan has only texel buffers over a buffer, and {binding.name} is none")
    normalized = texels.normalized or (image.number == "f" and dtype.kind != "f" and dtype.itemsize <= 2)
    if image.number != ("f" if normalized else dtype.kind):
        raise misfit(f"holds {_NUMBERS[image.number]}", f"is {'normalized ' * normalized}{dtype}")
    storage = texels.storage or binding.kind == "storage image"
    texels = texels.model_copy(update={"normalized": normalized, "layered": image.layered, "storage": storage})
    if image.format and (declared := _QUALIFIERS.split()[image.format]) != qualifier(texels):
        raise misfit(f"is declared as {declared}", f"is {qualifier(texels)}: {texels.channels} channels of {dtype}")
    return texels
