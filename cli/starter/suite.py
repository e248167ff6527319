"""A program that times itself. Put your own in its place: see "Benchmark programs" in the manual."""

from kernwatch.kernels import Build, Suite

bench = Suite(
    "./sums",
    # For Google Benchmark, NVBench or pytest-benchmark, give format= instead.
    pattern=r"^(?P<name>\S+): (?P<value>[\d.]+) (?P<unit>\S+)$",
    build=Build("${CC:-cc} -O2 sums.c -o sums"),
    check="./sums --check",
)
