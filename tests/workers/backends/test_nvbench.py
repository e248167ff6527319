"""The arguments that an NVBench program is given. It cannot start without a GPU, so its answers are written here."""

import json
from pathlib import Path

from kernwatch.workers.backends.command.harness import Ran
from kernwatch.workers.backends.command.nvbench import NVBench
from kernwatch.workers.wire.programs import Effort

AXES = [
    {"name": "T{ct}", "values": [{"input_string": "I32"}]},
    {"name": "Size", "values": [{"input_string": "4", "value": 16}, {"input_string": "8", "value": 256}]},
]


def state(size):
    axes = [{"name": "T{ct}", "value": "I32"}, {"name": "Size", "type": "int64", "value": str(size)}]
    time = {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": f"{size}e-6"}]}
    return {"axis_values": axes, "summaries": [time]}


def driven(tmp_path, command, *runs):
    """Each run is the states of each benchmark in it."""
    calls, answers = [], iter(runs)

    def launch(argv, **limits):
        if "--json" in argv:
            calls.append(argv)
            benchmarks = [{"name": "sum", "states": states} for states in next(answers)]
            Path(argv[argv.index("--json") + 1]).write_text(json.dumps({"devices": [], "benchmarks": benchmarks}))
        listing = json.dumps({"benchmarks": [{"name": "sum", "axes": AXES}] * 2})
        return Ran(0, "--no-batch" if "--help" in argv else listing, "", 0, 0)

    return NVBench(command, launch, tmp_path), calls


def test_states_are_listed_without_a_run_and_named_by_their_axes(tmp_path):
    harness, calls = driven(tmp_path, ["./bench"], [[state(16)], [state(256)], [state(16)]])
    names = list(harness.entries())
    assert names == [f"{name} T{{ct}}=I32,Size={size}" for name in ("sum", "sum #2") for size in (16, 256)]
    found = harness.run(names[:3], Effort(samples=1, seconds=0.5))
    assert {name: round(*one.times_ns) for name, one in found.items()} == dict(
        zip(names, [16e3, 256e3, 16e3], strict=False)
    )
    selections = (f"-b {index} -a T{{ct}}=I32 -a Size={size}" for index, size in [(0, 16), (0, 256), (1, 16)])
    assert " ".join(calls[0]).endswith(f"--timeout 0.500000 --no-batch {' '.join(selections)}")


def test_the_users_selection_comes_after_our_limits_and_is_then_narrowed(tmp_path):
    harness, calls = driven(tmp_path, "./bench -b sum -a 'Size=[7,9]'", [[state(7), state(9)]], [[state(9)]])
    _, second = harness.entries()
    assert list(harness.run([second], Effort(samples=1, seconds=0))) == [second]
    assert calls[0][2] == './bench "$@"' and calls[0][-5:] == ["--no-batch", "-b", "sum", "-a", "Size=[7,9]"]
    assert calls[1][-7:] == ["--no-batch", "-b", "0", "-a", "T{ct}=I32", "-a", "Size=9"]
