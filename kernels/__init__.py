"""What a `bench.py` imports. The folders beside this file are the bundled benchmarks."""

from kernwatch.kernels._benchmark import Benchmark, Parameters
from kernwatch.kernels._kernel import Buffer, Build, Image, Kernel, Local, Sampler, Scratch, Uniform

__all__ = ["Benchmark", "Buffer", "Build", "Image", "Kernel", "Local", "Parameters", "Sampler", "Scratch", "Uniform"]
