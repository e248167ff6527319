"""What a `bench.py` imports. The folders beside this file are the bundled benchmarks."""

from kernwatch.kernels._benchmark import Benchmark, Parameters
from kernwatch.kernels._call import Call
from kernwatch.kernels._kernel import Buffer, Build, Image, Kernel, Local, Sampler, Scratch, Struct, Uniform
from kernwatch.kernels._suite import Suite

__all__ = [
    "Benchmark",
    "Buffer",
    "Build",
    "Call",
    "Image",
    "Kernel",
    "Local",
    "Parameters",
    "Sampler",
    "Scratch",
    "Struct",
    "Suite",
    "Uniform",
]
