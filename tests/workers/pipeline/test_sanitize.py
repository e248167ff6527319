"""Faults that give the right answer, and so only a checker finds."""

import pytest

from tests.workers import scale
from tests.workers.running import BACKENDS, compare_files, run_files

# The last element reads one past the end of x, and does not use what it finds.
STRAY_READ = "float next = x[i + 1]; y[i] = next == 77.0f ? 0.0f : 2.0f * x[i];"
FINDINGS = {
    "c": ["heap-buffer-overflow", "READ of size", "scale/k.c:"],
    "opencl": ["Oclgrind: Invalid read of size 4", "At line"],
    "vulkan": ["validation layer", "out of bounds"],
    "cuda": ["compute-sanitizer: Invalid __global__ read of size 4", "k.cu:"],
}
SMALL = {"cases": [{"n": 128}]}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stray_read_is_found_and_gets_no_time(tmp_path, backend):
    bodies = {"sound": scale.STORE, "stray": STRAY_READ}
    files = scale.choices(backend, bodies, **SMALL)
    sound, stray = scale.by_name(bodies, run_files(tmp_path, files, backend, sanitize=True, budget=0.05)).values()
    assert (sound.status, stray.status, stray.time_ns) == ("ok", "wrong", None), stray.notes
    assert any(note.endswith("found nothing") for note in sound.notes), sound.notes
    assert all(words in stray.message for words in FINDINGS[backend]), stray.message


def test_undefined_behaviour_is_blamed_on_the_commit_though_its_code_is_the_same(tmp_path):
    body = "int unused = (int)(n + 2147483647{}); (void)unused;" + scale.STORE
    base = scale.files(body=body.format("u"), kernel='compiler="clang"', **SMALL)
    (result,) = compare_files(tmp_path, base, scale.source(body=body.format("")), sanitize=True).results
    assert (result.base_status, result.status) == ("ok", "wrong"), result.notes
    assert "scale/k.c:1:" in result.message
    assert "signed integer overflow" in result.message


def test_a_crash_is_explained(tmp_path):
    (result,) = run_files(tmp_path, scale.files(body="y[i + (1L << 40)] = 0;", **SMALL), sanitize=True).results
    assert result.status == "crashed"
    assert all(words in result.message for words in ("SEGV", "scale/k.c:1", "signal 11")), result.message


def test_code_that_cannot_be_checked_says_so(tmp_path):
    files = scale.files(source='"k.so"', kernel='build=Build("gcc -shared -fPIC k.c -o k.so")', **SMALL)
    (result,) = run_files(tmp_path, files, sanitize=True, budget=0.05).results
    assert result.status == "ok"
    assert "not sanitized: ASan and UBSan need C or C++ sources" in result.notes
