"""A bench.py with one case for each thing that kernels written without kernwatch in mind do."""

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Kernel, Local, Scratch

EVERYWHERE = ("c", "opencl", "vulkan", "cuda")
BACKENDS = {
    "includes": EVERYWHERE,
    "group_define": ("opencl", "vulkan", "cuda"),
    "scalars": EVERYWHERE,
    "wide_scalars": EVERYWHERE,
    "dynamic_local": ("opencl", "cuda"),
    "large_shared": ("cuda",),
    "constants": ("vulkan", "cuda"),
    "cpp_name": ("cuda",),
    "grid_2d": ("opencl", "vulkan", "cuda"),
    "grid_3d": ("opencl", "vulkan", "cuda"),
    "structs": EVERYWHERE,
    "halves": EVERYWHERE,
    "gather": EVERYWHERE,
    "reduction": EVERYWHERE,
    "border": EVERYWHERE,
}

DEPTH, HEIGHT, WIDTH, GROUP = 4, 6, 16, 32
N = DEPTH * HEIGHT * WIDTH
PARTICLE = np.dtype([("position", np.float32, 3), ("id", np.int32)])

bench = Benchmark(cases=[{"feature": feature} for feature in BACKENDS])


@bench.inputs
def inputs(case, rng):
    x = rng.uniform(1, 2, N).astype(np.float32)
    match case.feature:
        case "structs":
            particles = np.zeros(N, PARTICLE)
            particles["position"], particles["id"] = rng.uniform(1, 2, (N, 3)), rng.integers(1, 100, N)
            return {"x": particles}
        case "halves":
            return {"x": x.astype(np.float16)}
        case "gather":
            return {"x": x, "indices": rng.integers(0, N, N, np.int32)}
    return {"x": x}


@bench.reference
def reference(case, inputs):
    x = inputs["x"]
    match case.feature:
        case "includes" | "cpp_name" | "halves":
            y = 3 * x
        case "group_define" | "dynamic_local" | "large_shared":
            y = x.reshape(-1, GROUP)[:, ::-1].ravel()
        case "scalars" | "constants":
            y = 2.5 * x - 7 + 4
        case "wide_scalars":
            y = 0.25 * x - 3 + 5 + 60 + 1.5 + 200
        case "grid_2d":
            y = x.reshape(-1, WIDTH).T.ravel()
        case "grid_3d":
            y = x.reshape(DEPTH, HEIGHT, WIDTH).T.ravel()
        case "structs":
            y = x.copy()
            y["position"], y["id"] = 3 * x["position"], -x["id"]
        case "gather":
            y = x[inputs["indices"]]
        case "reduction":
            y = x.sum(keepdims=True)
        case "border":
            y = np.ma.masked_all(N, np.float32)
            y[1:-1] = x[:-2] + x[2:]
    return {"y": y}


def launches(backend, feature, source):
    if backend not in BACKENDS[feature]:
        return None
    x, y = Buffer("x"), Buffer("y")

    def launch(entry=feature, args=(x, y), groups=(N // GROUP,), group_size=(GROUP,), **options):
        size = dict(zip(("SIZE_X", "SIZE_Y", "SIZE_Z"), (*group_size, 1, 1), strict=False))
        return Kernel(
            source,
            entry="main" if backend == "vulkan" else entry,
            args=args,
            groups=groups,
            group_size=None if backend == "vulkan" else group_size,
            defines={"COUNT": N, "GROUP": GROUP} | ({entry.upper(): 1, **size} if backend == "vulkan" else {}),
            include=["include"],
            **options,
        )

    match feature, backend:
        case "scalars", _:
            return launch(args=[x, np.int32(-7), y, np.float32(2.5), np.uint32(4_000_000_000)])
        case "wide_scalars", "vulkan":  # Each 64-bit value follows a gap in the push-constant block.
            wide = [np.int32(-3), np.int64(5 << 40), np.uint32(60_000), np.float64(0.25), np.float32(1.5)]
            return launch(args=[x, y, *wide, np.uint32(200)])
        case "wide_scalars", _:
            wide = [np.int8(-3), np.int64(5 << 40), np.uint16(60_000), np.float64(0.25), np.float32(1.5)]
            return launch(args=[x, y, *wide, np.uint8(200)])
        case "dynamic_local", _:
            return launch(args=[x, y, Local(4 * GROUP)])
        case "large_shared", _:  # Above the 48 KiB that a kernel gets without asking.
            return launch(args=[x, y, Local(60 * 1024)])
        case "constants", "vulkan":
            values = {0: np.int32(-7), 1: np.float32(2.5), 3: np.bool_(True), 4: np.uint32(4), 7: np.uint32(GROUP)}
            return launch(constants=values)
        case "constants", "cuda":
            return launch(constants={"addend": np.int32(-7), "line": np.array([2.5, 4], np.float32)})
        case "cpp_name", _:
            return launch("ops::scale<float, 3>")
        case "grid_2d", _:
            return launch(groups=(WIDTH // 8, DEPTH * HEIGHT // 4), group_size=(8, 4))
        case "grid_3d", _:
            return launch(groups=(WIDTH // 4, HEIGHT // 2, DEPTH // 2), group_size=(4, 2, 2))
        case "gather", _:
            return launch(args=[x, y, Buffer("indices")])
        case "reduction", _:
            partial = Scratch("partial", 4 * N // GROUP)
            return [
                launch(args=[x, partial, np.int32(GROUP), np.int32(N // GROUP)]),
                launch(args=[partial, y, np.int32(N // GROUP), np.int32(1)], groups=(1,)),
            ]
    return launch()


@bench.kernel("c")
def c(case, variant):
    return launches("c", case.feature, "features.c")


@bench.kernel("opencl")
def opencl(case, variant):
    return launches("opencl", case.feature, "features.cl")


@bench.kernel("vulkan")
def vulkan(case, variant):
    return launches("vulkan", case.feature, "features.comp")


@bench.kernel("cuda")
def cuda(case, variant):
    return launches("cuda", case.feature, "features.cu")
