"""What holds for any instruction that objdump prints, and for any flow of control in each GPU's listing."""

import csv
import io
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.workers.evidence.code import aarch64, ptx, sass, spirv, x86
from kernwatch.workers.evidence.profiles import nsight

pytestmark = pytest.mark.parser

# For each block of a function, the one that it may jump to.
JUMPS = st.integers(1, 8).flatmap(lambda count: st.lists(st.integers(0, count), min_size=count, max_size=count))


@pytest.mark.parametrize(
    ("reader", "architecture", "machine"), [(x86, "x86_64", "i386:x86-64"), (aarch64, "aarch64", "aarch64")]
)
@given(random=st.randoms(use_true_random=True), framed=st.booleans())
def test_any_machine_code_is_read(tmp_path_factory, reader, architecture, machine, random, framed):
    (path := tmp_path_factory.getbasetemp() / "code").write_bytes(random.randbytes(1024))
    argv = [f"{architecture}-linux-gnu-objdump", "-D", "-b", "binary", "-m", machine, "--no-show-raw-insn", path]
    lines = re.findall(r"(?m)^ *[0-9a-f]+:\t(\S.*)$", subprocess.check_output(argv, text=True))
    assert len(lines) > 100
    for line in lines:
        one, _ = reader.read(0, line, framed)
        assert one.op in line
        assert not {"load", "store"} <= one.tags and (one.step is None or one.step[1] >= 0), line


def as_ptx(jumps):
    body = "".join(f"$L{at}:\n\tdiv.rn.f32 %f1, %f1, %f2;\n\t@%p1 bra $L{to};\n" for at, to in enumerate(jumps))
    return ptx.from_listing(f".visible .entry main(\n)\n{{\n{body}$L{len(jumps)}:\n\tret;\n}}\n", "main")


def as_sass(jumps):
    body = "".join(
        f".L_x_{at}:\n  /*{32 * at:04x}*/  FMUL R0, R0, R1 ;\n  /*{32 * at + 16:04x}*/  @P0 BRA `(.L_x_{to}) ;\n"
        for at, to in enumerate(jumps)
    )
    return sass.from_listing(f"main:\n{body}.L_x_{len(jumps)}:\n  /*{32 * len(jumps):04x}*/  EXIT ;\n")


def as_nsight(jumps):
    rows = [["Kernel Name", "main"], ["Address", "Source", "# Samples"]]
    for at, to in enumerate(jumps):
        rows += [[hex(32 * at), "  FMUL R0, R0, R1", "1,000"], [hex(32 * at + 16), f"@P0 BRA {32 * to:#x}", "0"]]
    csv.writer(text := io.StringIO()).writerows([*rows, [hex(32 * len(jumps)), "EXIT", "0"]])
    [code] = nsight.read_code(text.getvalue())
    assert code.samples == 1000 * len(jumps)
    return code


def as_spirv(jumps):
    start = 'OpEntryPoint GLCompute %1 "main"\n%2 = OpTypeFloat 32\n%3 = OpUndef %2\n%1 = OpFunction %4 None %5\n'
    body = "".join(
        f"%{10 + at} = OpLabel\n%{50 + at} = OpFMul %2 %3 %3\nOpBranchConditional %3 %{10 + to} %{11 + at}\n"
        for at, to in enumerate(jumps)
    )
    return spirv.from_listing(f"{start}{body}%{10 + len(jumps)} = OpLabel\nOpReturn\nOpFunctionEnd\n")


@pytest.mark.parametrize("listed", [as_ptx, as_sass, as_nsight, as_spirv])
@given(jumps=JUMPS)
def test_a_block_is_in_a_loop_only_if_it_can_reach_itself(listed, jumps):
    def on_a_cycle(block):
        reached = {block + 1, jumps[block]}
        for _ in jumps:
            reached |= {to for at in reached - {len(jumps)} for to in (at + 1, jumps[at])}
        return block in reached

    regions = listed(jumps).functions["main"].regions
    depths = sorted((one.address, region.depth) for region in regions for one in region.having("float"))
    assert [depth > 0 for _, depth in depths] == list(map(on_a_cycle, range(len(jumps))))
