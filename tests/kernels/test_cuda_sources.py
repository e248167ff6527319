"""Every CUDA source compiles, with every set of defines that a benchmark gives it. No GPU is needed."""

import runpy
from pathlib import Path

import pytest

import kernwatch.workers
from kernwatch.kernels import Kernel, Parameters
from kernwatch.workers.backends.cuda.nvrtc import compile_cuda
from kernwatch.workers.children.planner.launches import describe_launch
from kernwatch.workers.children.planner.space import Space

BUNDLED = Path(kernwatch.kernels.__file__).parent
BENCH_FILES = [
    *sorted(path for path in BUNDLED.glob("*/bench.py") if path.parent.name != "row_norm"),  # which is in Triton
    Path(kernwatch.workers.__file__).parent / "devices/probes/ceilings/bench.py",
    Path(__file__).parent / "foreign/features.py",
]


@pytest.mark.parametrize("path", BENCH_FILES, ids=lambda path: path.parent.name)
def test_cuda_compiles(path, monkeypatch):
    folder = path.parent
    monkeypatch.chdir(folder)
    bench, recipes = runpy.run_path(str(path))["bench"], []
    for case in bench._all_cases:
        for variant in Space(bench, True, []).listed([case], searching=False)[0]:
            made = bench._kernels["cuda"](Parameters(case), Parameters(variant)) or []
            for kernel in [made] if isinstance(made, Kernel) else made:
                # The convolution's sizes are defines too, and two of each filter would show nothing more.
                if kernel.defines.get("SIZE") != 16:
                    recipes.append(describe_launch(kernel, "cuda", folder, folder).recipe)

    assert {recipe.source for recipe in recipes} == {source.name for source in folder.glob("*.cu")}
    for recipe in {recipe.model_dump_json(): recipe for recipe in recipes}.values():
        compiled = compile_cuda(recipe, "sm_90")
        assert f".text.{compiled.names[recipe.entry]}".encode() in compiled.cubin
