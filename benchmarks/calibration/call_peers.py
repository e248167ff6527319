"""`python call_peers.py DEVICE CASES` prints the nanoseconds that each of the usual timers, at its defaults, gives."""

import json
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from torch.utils.benchmark import Timer


def _torch(call):
    return Timer("call()", globals={"call": call}).blocked_autorange().median * 1e9


def _triton(call):
    return import_module("triton.testing").do_bench(call) * 1e6


if __name__ == "__main__":
    device, cases = sys.argv[1], json.loads(sys.argv[2])
    sys.path[0], sys.dont_write_bytecode = str(Path(__file__).with_name("sources")), True
    work = import_module("numpy_work" if device == "cpu" else "gpu_work")
    tools = {"torch.utils.benchmark": _torch} | ({"do_bench": _triton} if device == "cuda" else {})
    times = {tool: [] for tool in tools}
    for name, more in cases:
        call = partial(work.function(name, more), work.make(name, np.random.default_rng(0)))
        call()
        for tool, timer in tools.items():
            times[tool].append(timer(call))
    print(json.dumps(times))
