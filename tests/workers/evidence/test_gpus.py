"""What is said of GPU kernels, as far as that needs no GPU."""

import pytest

from kernwatch.reports.models import Activity, CallProfile
from kernwatch.workers.backends.cuda.nvrtc import compile_cuda
from kernwatch.workers.evidence.attribution import attribute
from kernwatch.workers.evidence.calls import gpu_differences
from kernwatch.workers.evidence.code import ptx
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
