"""What is said of GPU kernels, as far as that needs no GPU."""

import pytest

from kernwatch.reports.models import Activity, CallProfile
from kernwatch.workers.backends.cuda.nvrtc import compile_cuda
from kernwatch.workers.evidence.attribution import attribute
from kernwatch.workers.evidence.calls import gpu_differences
from kernwatch.workers.evidence.code import ptx
from kernwatch.workers.evidence.profiles import nsight
from kernwatch.workers.evidence.resources import Resources, occupancy, resource_differences
from kernwatch.workers.evidence.wording import Change
from kernwatch.workers.wire.plans import Recipe

SLOWER, HOPPER = Change(1000, 2000), (9, 0)
KERNEL = """extern "C" __global__ void k(float *y, int n) {{
    float s = y[0];
    if (n < 0) {{ for (int a = 0; a < -n; a++) for (int b = 0; b < -n; b++) y[a] {cold} y[b]; return; }}
    for (int k = 0; k < n; k++) s = s * {factor} + 1;
    y[0] = s;
}}"""


def ranked(clues):
    return [one.text for one in sorted(clues, key=lambda one: -one.weight) if one.weight]


def test_ptx_is_read_where_the_arguments_lead():
    def first_reason(n):
        codes = [ptx.from_listing(one.ptx, "k", [None, n]) for one in compiled]
        for code in codes:
            code.guess_shares("k")
        return ranked(attribute(*codes, SLOWER).clues)[0]

    sources = KERNEL.format(cold="+=", factor=".7f"), KERNEL.format(cold="/=", factor=".7")
    compiled = [compile_cuda(Recipe(source="k.cu", entry="k"), "sm_90", source) for source in sources]
    assert "double-precision" in first_reason(64) and "division" in first_reason(-64)


@pytest.mark.parametrize(
    ("used", "share"),
    [((32, 0, 256), 1), ((64, 0, 256), 0.5), ((255, 0, 128), 0.125), ((16, 48_000, 64), 0.125), ((16, 0, 32), 0.5)],
)
def test_occupancy_follows_from_the_scarcest_resource(used, share):
    assert occupancy(Resources(*used), HOPPER) == share
    assert occupancy(Resources(*used), None) is None


def test_nsights_samples_show_which_loop_is_hot():
    def sampled(*hot):
        loops = [("DADD R2, R2, R4", 0), ("@P0 BRA 0x0", 0), *((op, "1,000") for op in hot), ("@P1 BRA 0x20", 5)]
        rows = (f'"{16 * at:#x}","  {op}","{count}"' for at, (op, count) in enumerate([*loops, ("EXIT", 0)]))
        [code] = nsight.read_code("\n".join(['"Kernel Name","k"', '"Address","Source","# Samples"', *rows]))
        return code

    found = attribute(sampled("FFMA R0, R0, R3, R0"), sampled("MUFU.RCP R0, R12", "FFMA R1, R1, R3, R0"), SLOWER)
    assert ranked(found.clues)[0] == "`k`: its hot loop has 1 reciprocal, which is how a GPU divides (none before)."


def test_nsights_figures_show_scattered_loads():
    names = ",".join(f'"l1tex__t_{kind}_pipe_lsu_mem_global_op_ld.sum"' for kind in ("sectors", "requests"))
    before, after = nsight.read_figures(f'"ID",{names}\n"","sector",""\n"0","4,096","1,024"\n"1","32,768","1,024"')
    assert ranked(nsight.compare_figures(before, after, SLOWER, "k")) == [
        "`k`: a warp's load touches 32 sectors of memory (4 before).",
        "`k`: its loads and stores touch 1,048,576 bytes of global memory (131,072 before).",
    ]


def test_more_registers_are_a_cause_only_of_a_loss():
    sides = Resources(32, 0, 256), Resources(128, 0, 256)
    [only] = ranked(resource_differences(sides, "k", SLOWER, HOPPER))
    assert only == "`k`: it uses 128 registers (32 before), and its occupancy can reach 25% (100% before)."
    assert not ranked(resource_differences(sides, "k", Change(2000, 1000), HOPPER))


def test_a_call_is_put_down_to_the_activity_that_gained_the_time():
    def call(*activities):
        rows = [Activity(kind=kind, name=name, count=1, time_ns=time) for kind, name, time in activities]
        return CallProfile(call_ns=1, activities=rows)

    before = call(("kernel", "large", 900), ("kernel", "small", 100))
    after = call(("kernel", "large", 950), ("kernel", "small", 750), ("copy", "HtoD", 300))
    assert ranked(gpu_differences(before, after, SLOWER, False, HOPPER)) == [
        "`small`: this GPU kernel takes 750 ns (100 ns before).",
        "The call makes 1 copy (none before), `HtoD`, in 300 ns (none before).",
        "`large`: this GPU kernel takes 950 ns (900 ns before).",
    ]
