"""What every backend must do, on its GPU where there is one."""

import subprocess

import pytest

from tests.repositories import write_files
from tests.workers import scale
from tests.workers.running import BACKENDS, compare_files, devices, run_files

pytestmark = pytest.mark.usefixtures("validation_layer")
every_backend = pytest.mark.parametrize("backend", BACKENDS)

WRONG = {
    "right": scale.STORE,
    "writes nothing": "",
    "skips an element": f"if (i != 700) {scale.STORE}",
    "gives a NaN": "float z = x[i] - x[i]; y[i] = i == 5 ? z / z : 2.0f * x[i];",
    "writes past the end": f"{scale.STORE} if (i == 0) y[n] = x[n];",
    "changes its input": f"{scale.STORE} if (i == 3) x[i] = 7.0f;",
    "does not compile": "y[i] = undeclared_name;",
    "right again": "y[i] = x[i] + x[i];",
}


@every_backend
def test_each_fault_gets_its_own_status_and_no_time(tmp_path, backend):
    results = scale.by_name(WRONG, run_files(tmp_path, scale.choices(backend, WRONG), backend))
    expected = {
        "writes nothing": ("wrong", "y[0] was never written"),
        "skips an element": ("wrong", "y[700] was never written"),
        "gives a NaN": ("wrong", "y[5] "),
        "writes past the end": ("wrong", "past the end of y, at byte 409"),
        "changes its input": ("wrong", "changed its input x, at byte 1"),
        "does not compile": ("build_failed", "undeclared_name"),
    }
    for name, (status, text) in expected.items():
        result = results[name]
        assert (name, result.status, result.time_ns, result.verdict, result.samples_ns) == (
            name,
            status,
            None,
            None,
            [],
        )
        assert text in result.message
    for name in ("right", "right again"):
        assert results[name].status == "ok"
        assert 0 < results[name].time_ns < 1e8
        assert results[name].build.time_ns > 1e5
        assert results[name].build.code_bytes > 0


@every_backend
def test_more_work_is_slower_and_shows_in_the_code(tmp_path, backend):
    n = 4096 if devices(backend)[0].hardware == "cpu" else 1 << 20
    base = scale.files(backend, scale.slow(100), cases=[{"n": n}])
    (result,) = compare_files(tmp_path, base, scale.source(backend, scale.slow(1000)), backend, budget=20).results
    assert result.verdict == "slower"
    assert 1 < result.interval[0] <= result.change <= result.interval[1]
    assert result.time_ns > 2 * result.base_time_ns
    assert len(result.samples_ns) == len(result.base_samples_ns) == sum(result.block_sizes)
    assert len(result.block_sizes) >= 16
    assert result.code_diff.startswith("--- base\n+++ head\n")


@every_backend
def test_a_comment_and_a_name_change_nothing(tmp_path, backend):
    changed = scale.source(backend, "float renamed = x[i]; y[i] = 2.0f * renamed; /* twice */")
    base = scale.files(backend, "float value = x[i]; y[i] = 2.0f * value;")
    (result,) = compare_files(tmp_path, base, changed, backend).results
    assert (result.verdict, result.identical, result.change, result.code_diff) == ("same", True, 0, None)
    assert result.time_ns == result.base_time_ns > 0


@every_backend
@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_buffer_is_updated_in_place(tmp_path, backend, cache):
    files = scale.files(backend, "y[i] += 2.0f * x[i];", inputs='{"x": x, "y": x + 1}', expected="3 * x + 1")
    (result,) = run_files(tmp_path, files, backend, cache=cache).results
    assert (result.status, result.cache) == ("ok", cache)


@every_backend
def test_an_offset_is_honoured_or_unsupported(tmp_path, backend):
    honoured = backend in ("c", "cuda")
    body = "y[i] = (unsigned long)x % 4096 == 4 ? 2.0f * x[i] : 0;" if honoured else scale.STORE
    (result,) = run_files(tmp_path, scale.files(backend, body, x='Buffer("x", offset=4)'), backend).results
    assert result.status == ("ok" if honoured else "unsupported")
    assert honoured or "index" in result.message


@every_backend
def test_a_missing_entry_is_named(tmp_path, backend):
    (result,) = run_files(tmp_path, scale.files(backend, entry="absent"), backend).results
    assert result.status == "build_failed"
    assert "absent" in result.message or "main" in result.message


@pytest.mark.parametrize("backend", ["opencl", "vulkan", "cuda"])
def test_too_few_arguments_are_refused(tmp_path, backend):
    files = scale.files(backend, f"if (i < n) {scale.STORE}")
    files["scale/bench.py"] = files["scale/bench.py"].replace(", np.int32(case.n)", "")
    (result,) = run_files(tmp_path, files, backend).results
    assert result.status == "build_failed"
    assert "args" in result.message


@pytest.mark.parametrize("backend", ["c", "opencl", "cuda"])
def test_a_fault_on_the_device_spares_the_next_kernel(tmp_path, backend):
    bodies = {"faults": f"{scale.STORE} y[(long)n << 34] = 1;", "right": scale.STORE}
    results = scale.by_name(bodies, run_files(tmp_path, scale.choices(backend, bodies), backend))
    assert (results["faults"].status, results["faults"].time_ns) == ("crashed", None)
    assert (results["right"].status, results["right"].base_status, results["right"].verdict) == ("ok", "crashed", None)
    assert results["right"].time_ns > 0


def test_a_shader_sees_its_buffers_true_length(tmp_path):
    (result,) = run_files(tmp_path, scale.files("vulkan", f"if (y.length() == n) {scale.STORE}"), "vulkan").results
    assert result.status == "ok"


@pytest.mark.parametrize(
    ("backend", "made", "entry", "command"),
    [
        ("c", "k.so", "k", "gcc -shared -fPIC k.c -o k.so"),
        ("c", "k.o", "k", "gcc -c -fPIC k.c"),
        ("c", "k.s", "k", "gcc -S -fPIC k.c"),
        ("c", "k.ll", "k", "clang -S -emit-llvm -fPIC k.c"),
        ("vulkan", "k.spv", "other", "glslangValidator -V -e other --source-entrypoint main k.comp -o k.spv"),
        ("cuda", "k.ptx", "_Z1kPfS_i", "nvcc -ptx k.cu"),
        ("cuda", "k.cubin", "_Z1kPfS_i", "nvcc -cubin -arch=native k.cu"),
    ],
)
def test_ready_made_code_loads(tmp_path, backend, made, entry, command):
    devices(backend)
    write_files(tmp_path, scale.source(backend))
    subprocess.run(command.split(), cwd=tmp_path / "scale", check=True, capture_output=True)
    (result,) = run_files(tmp_path, scale.bench(backend, source=repr(made), entry=entry), backend).results
    assert (result.status, result.message) == ("ok", None)


@every_backend
def test_a_source_saved_on_windows_in_a_folder_with_spaces_builds(tmp_path, backend):
    ((name, text),) = scale.source(backend, '\n#include "store.h"\n').items()
    files = scale.bench(backend) | {name: text, "scale/store.h": f"{scale.STORE}\n"}
    files = {name.replace("scale/", "my scale/"): "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
    files["my scale/store.h"] = f"{scale.STORE}\r\n"
    (result,) = run_files(tmp_path / "my work", files, backend).results
    assert (result.status, result.message, result.benchmark) == ("ok", None, "my scale")


@every_backend
def test_a_change_in_a_header_alone_is_seen(tmp_path, backend):
    base = scale.files(backend, '\n#include "store.h"\n') | {"scale/store.h": f"{scale.STORE}\n"}
    (result,) = compare_files(tmp_path, base, {"scale/store.h": "y[i] = 3.0f * x[i];\n"}, backend).results
    assert (result.base_status, result.status) == ("ok", "wrong")
