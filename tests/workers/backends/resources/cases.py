"""A bench.py with one case for each way to hand data to a kernel, and for each way to get that wrong."""

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Image, Kernel, Sampler, Uniform

DEPTH, HEIGHT, WIDTH = 3, 5, 16
FLAT, DEEP, ROW = (HEIGHT, WIDTH, 4), (DEPTH, HEIGHT, WIDTH, 4), (WIDTH, 4)
TERMS = np.array([(2.0, 3)], [("factor", np.float32), ("addend", np.int32)])

x, y = Image("x"), Image("y")
plain = [Buffer("x"), Buffer("y")]
linear = Sampler(filter="linear", address="repeat")


def twice(x):
    return 2 * x


def between(x):
    """Halfway to the texel on the right, with the first after the last."""
    return (x + np.roll(x, -1, axis=1)) / 2


def case(kernel, args, reference=twice, shape=FLAT, dtype=np.float32, **options):
    return {"kernel": kernel, "args": args, "reference": reference, "shape": shape, "dtype": dtype, "options": options}


def as_floats(x):
    return x.astype(np.float32)


BOTH = {
    "2d": case("flat", [x, y]),
    "3d": case("deep", [x, y], shape=DEEP),
    "layers": case("layers", [x, y], shape=DEEP),
    "halves": case("flat", [x, y], lambda x: 2 * as_floats(x), dtype=np.float16),
    "one channel": case("flat", [x, y], shape=(HEIGHT, WIDTH - 1, 1), defines={"FORMAT": "r32f"}),
    "integers": case("integers", [x, y], lambda x: 2 * as_floats(x), dtype=np.int8),
    "normalized": case("flat", [Image("x", normalized=True), y], lambda x: as_floats(x) * 2 / 255, dtype=np.uint8),
    "packed": case("flat", [Image("x", pack=np.flipud), Image("y", pack=np.flipud, unpack=np.flipud)]),
    "sampler": case("sampler", [x, linear, y], between),
    "image and buffer": case("mixed", [x, Buffer("x"), y]),
    "over a buffer": case("row", [Image("x", over_buffer=True), Buffer("x"), Buffer("y")], shape=ROW),
    "uniform": case("uniform", [*plain, Uniform(TERMS)], lambda x: 2 * x + 3),
    "vectors": case(
        "vectors",
        [*plain, np.float32(2), np.array([1, 2, 3], np.float32), np.array([4, 5], np.int32)],
        lambda x: 2 * x + np.float32([1, 2, 3, 9]),
    ),
    "skipped texel": case("deep", [x, y], shape=DEEP, defines={"SKIP": 1}),
    "wrong texel": case("flat", [x, y], defines={"SPOIL": 1}),
    "changed input": case("scribble", [x, y]),
    "buffer for image": case("flat", [Buffer("x"), y]),
    "image for buffer": case("uniform", [x, Buffer("y"), Uniform(TERMS)]),
    "too few": case("sampler", [x, y]),
    "3d for 2d": case("flat", [x, y], shape=DEEP),
    "too wide": case("flat", [x, y], shape=(1, 1 << 17, 4)),
}
CASES = {
    "opencl": BOTH
    | {
        "struct": case("struct", [*plain, TERMS[0]], lambda x: 2 * x + 3),
        "raw bytes": case("struct", [*plain, np.bytes_(TERMS.tobytes())], lambda x: 2 * x + 3),
        "any group size": case("flat", [x, y], work_items=(WIDTH, HEIGHT), groups=(1,), group_size=None),
        "rows over a buffer": case("mixed", [Image("x", over_buffer=True), Buffer("x"), y], shape=(5, 64, 4)),
    },
    "vulkan": BOTH
    | {
        "own sampler": case("combined", [Image("x", sampler=linear), y], between),
        "normalized by the shader": case("flat", [x, y], lambda x: as_floats(x) * 2 / 255, dtype=np.uint8),
        "in place": case("in_place", [x]),
        "sets": case("sets", [Buffer("x"), Buffer("x"), Uniform(TERMS), Buffer("y")], lambda x: 2 * x + 3),
        "offsets": case("lengths", [Buffer("x", offset=256), Buffer("y", offset=512)]),
        "addresses": case("addresses", [Buffer("x", by_address=True), Buffer("y", by_address=True), np.int32(0)]),
        "before the start": case("addresses", [Buffer(name, by_address=True) for name in "xy"] + [np.int32(-1)]),
        "narrow and wide": case("numbers", plain, lambda x: (2 * x).astype(np.float16), dtype=np.int8),
        "other format": case("flat", [x, y], lambda x: 2 * x, dtype=np.float16),
        "floats for integers": case("integers", [x, y]),
        "short uniform": case("uniform", [*plain, Uniform(np.float32(2))]),
        "wide vector": case("vectors", [*plain, np.float32(2), np.array([1.0, 2, 3]), np.array([4, 5])]),
        "no such subgroups": case("lengths", plain, subgroup_size=3),
    },
}
EVERY = CASES["opencl"] | CASES["vulkan"]

bench = Benchmark(cases=[{"name": name} for name in EVERY])


@bench.inputs
def inputs(case, rng):
    return {"x": rng.uniform(1, 60, EVERY[case.name]["shape"]).astype(EVERY[case.name]["dtype"])}


@bench.reference
def reference(case, inputs):
    return {"x" if case.name == "in place" else "y": EVERY[case.name]["reference"](inputs["x"])}


def launch(backend, name, source, entry):
    if name not in CASES[backend]:
        return None
    chosen = CASES[backend][name]
    options = {"groups": chosen["shape"][-2::-1], "group_size": (1,)} | chosen["options"]
    defines = {f"KERNEL_{chosen['kernel'].upper()}": 1} | options.pop("defines", {})
    return Kernel(source, entry=entry, args=chosen["args"], defines=defines, **options)


@bench.kernel("opencl")
def opencl(case, variant):
    return launch("opencl", case.name, "kernels.cl", "k")


@bench.kernel("vulkan")
def vulkan(case, variant):
    return launch("vulkan", case.name, "shaders.comp", "main")
