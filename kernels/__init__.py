"""What a `bench.py` imports. The folders beside this file are the bundled benchmarks."""

from kernwatch.kernels._benchmark import Benchmark, Parameters
from kernwatch.kernels._kernel import Buffer, Build, Kernel, Local, Scratch

__all__ = ["Benchmark", "Buffer", "Build", "Kernel", "Local", "Parameters", "Scratch"]
