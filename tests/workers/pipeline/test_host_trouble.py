"""What is the host's fault gives no kernel a status, and costs no other case its result."""

import platform

import pytest

from kernwatch.reports.outcome import exit_code, headline
from kernwatch.workers.host.trouble import HostTrouble, rule_out_the_host
from kernwatch.workers.pipeline.kernels.instructions import excused
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Recipe
from tests.workers import scale
from tests.workers.running import run_files

CASES = [{"n": 64}, {"n": 128}]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"body": f"if (n == 64) raise(SIGKILL); {scale.STORE}", "prefix": "#include <signal.h>\n"}, "from outside"),
        ({"expected": "2 * x if case.n > 64 else np.empty(1 << 58)"}, "out of memory"),
        ({"kernel": 'build=Build("echo a > /dev/full || cp k.c /dev/full") if case.n == 64 else None'}, "disk is full"),
        ({"kernel": 'build=Build("echo building; kill -9 $$") if case.n == 64 else None'}, "from outside"),
    ],
)
def test_the_host_is_blamed_and_the_next_case_measured(tmp_path, parts, cause):
    report = run_files(tmp_path, scale.files(cases=CASES, **parts))
    (gap,) = report.gaps
    assert (gap.host, gap.error, cause in gap.reason) == (True, False, True)
    assert [(result.case, result.status) for result in report.results] == [({"n": 128}, "ok")]
    assert (exit_code(report), headline(report)) == (2, "1 host error, 1 baseline")


def test_a_compiler_that_quotes_a_complaint_has_not_made_it(tmp_path):
    rule_out_the_host("k.c:3:5: error: expected ';'\n    3 |     puts(\"No space left on device\")", tmp_path)
    with pytest.raises(HostTrouble, match=r"the disk is full: as: k\.o: No space left on device$"):
        rule_out_the_host("Assembler messages:\nas: k.o: No space left on device\nmake: Error 1", tmp_path)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the instructions are x86's")
def test_an_instruction_that_the_processor_lacks_is_unsupported_and_a_trap_is_a_crash(tmp_path):
    bodies = {
        "right": scale.STORE,
        # No processor has both AMD's XOP and AVX-512.
        "foreign": '__asm__ volatile("vprotd $1, %xmm0, %xmm0; vpaddd %zmm0, %zmm0, %zmm0");',
        "intrinsics": "_mm_storeu_si128((void *)y, _mm_haddw_epi8(_mm_loadu_si128((void *)x)));"
        "_mm512_storeu_si512(y, _mm512_loadu_si512(x));",
        "trap": "__builtin_trap();",
        "raises": "raise(SIGILL);",
    }
    files = scale.choices("c", bodies, "#include <signal.h>\n#if KIND == 2\n#include <x86intrin.h>\n#endif\n")
    results = scale.by_name(bodies, run_files(tmp_path, files))
    assert [one.status for one in results.values()] == ["ok", "unsupported", "unsupported", "crashed", "crashed"]
    assert "this processor lacks" in results["foreign"].message


@pytest.mark.parametrize(("flags", "status"), [([], "unsupported"), (["-arch=sm_75"], "build_failed")])
def test_cuda_for_a_later_gpu_is_unsupported_unless_the_benchmark_chose_the_target(flags, status):
    from kernwatch.workers.backends.cuda.nvrtc import compile_cuda

    recipe = Recipe(source="k.cu", entry="k", flags=flags)
    with pytest.raises(Failed) as failure:
        compile_cuda(recipe, "sm_75", '__global__ void k() { asm volatile("cp.async.commit_group;"); }')
    assert excused(failure.value, recipe).status == status
