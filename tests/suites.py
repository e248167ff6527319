"""Benchmark programs for tests: a real Google Benchmark one, and a script that prints what it is told to."""

PATTERN = r"^(?P<name>\S+): (?P<value>\S+) (?P<unit>\S+)$"

MAKEFILE = """\
build/bench: build/bench.o build/plan.o
\tc++ $^ -lbenchmark -o $@
build/bench.o: bench.cc
\tmkdir -p build && c++ -O1 -c $< -o $@
build/plan.o: plan.c
\tmkdir -p build && cc -c $< -o $@
bench: build/bench
.PHONY: bench
"""

# What it registers comes from plan.c, which is quick to compile.
PROGRAM = r"""
#include <benchmark/benchmark.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

extern "C" { extern struct Planned { const char *name; int steps; } plan[]; }

static void run(benchmark::State &state, int steps) {
    if (steps == -1) { fputs("last words\n", stderr); abort(); }
    if (steps == -2) pause();
    if (steps == -4) { for (auto _ : state) usleep(2000); return; }
    if (steps == -3) state.SkipWithError("no such device");
    for (auto _ : state) for (int step = 0; step < steps; step++) benchmark::DoNotOptimize(step);
}

int main(int argc, char **argv) {
    benchmark::Initialize(&argc, argv);
    puts("a banner of its own");
    for (int at = 0; plan[at].name; at++) benchmark::RegisterBenchmark(plan[at].name, run, plan[at].steps);
    benchmark::RunSpecifiedBenchmarks();
}
"""
CRASHES, HANGS, ERRS, SLEEPS = -1, -2, -3, -4


def google_program(*entries):
    rows = "".join(f'{{"{name}", {steps}}}, ' for name, steps in entries)
    plan = f"struct {{ const char *name; int steps; }} plan[] = {{{rows}{{0}}}};\n"
    return {"Makefile": MAKEFILE, "bench.cc": PROGRAM, "plan.c": plan}


def bench_file(command, **arguments):
    """Values are Python's source."""
    given = "".join(f", {name}={value}" for name, value in arguments.items())
    return f"from kernwatch.kernels import Build, Suite\nbench = Suite({command!r}{given})\n"


def printing(*lines, folder="said", **arguments):
    """A suite whose figures are exact, so that no verdict depends on the machine."""
    bench = bench_file("sh run.sh", pattern=repr(PATTERN), **arguments)
    script = "".join(f"echo '{line}'\n" for line in lines)
    return {f"{folder}/bench.py": bench, f"{folder}/run.sh": script}


def by_entry(report, *fields):
    return {result.case.get("entry"): tuple(getattr(result, name) for name in fields) for result in report.results}
