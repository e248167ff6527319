"""Real compilers' code, with samples that the test places, so that nothing depends on a clock."""

import subprocess
from collections import Counter

import pytest

from kernwatch.workers.evidence import native
from kernwatch.workers.evidence.attribution import attribute
from kernwatch.workers.evidence.wording import Change

SLOWER, FASTER = Change(1000, 2000), Change(2000, 1000)
TARGETS = {"x86-64": ["--target=x86_64-linux-gnu", "-mavx2"], "AArch64": ["--target=aarch64-linux-gnu"]}
LOOP = "void {}(const float *restrict x, float *restrict y, int n) {{ for (int i = 0; i < (n & -64); i++) {{ {} }} }}\n"
SCALE, OPAQUE = "y[i] = 3 * x[i];", '__asm__ volatile("");'


@pytest.fixture
def build(tmp_path):
    def build(source, target="x86-64"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.so"
        flags = [*TARGETS[target], "-O2", "-fno-slp-vectorize", "-fPIC", "-c", "-xc", "-"]
        subprocess.run(["clang", *flags, "-o", path.with_suffix(".o")], input=source, text=True, check=True)
        linker = flags[0].removeprefix("--target=") + "-ld"
        subprocess.run([linker, "-shared", "-Bsymbolic", path.with_suffix(".o"), "-o", path], check=True)
        return path

    return build


def sampled(path, libc=0, **counts):
    """Each function's samples fall in the longest of its deepest loops."""
    file, offsets = native.binary(path), Counter()
    for function in file.functions(one for one in file.symbols if one.name in counts).values():
        region = max(function.regions, key=lambda one: (one.depth, len(one.instructions)))
        offsets[file.offset_of(region.instructions[0].address)] = counts[function.name]
    return native.Hits({path: offsets}, +Counter({"libc.so.6": libc}))


def reasons(before, after, change=SLOWER):
    if isinstance(before, native.Hits):
        codes = native.sampled_code([before, after], [list(before.own), list(after.own)])
    else:
        codes = [native.all_code([path], "work") for path in (before, after)]
    return [one.text for one in sorted(attribute(*codes, change).clues, key=lambda one: -one.weight)]


@pytest.mark.parametrize("target", TARGETS)
def test_lost_vectors_and_divisions_are_read_from_each_instruction_set(build, target):
    bodies = SCALE, SCALE + OPAQUE, "y[i] = 3 / x[i];"
    packed, scalar, dividing = (build(LOOP.format("work", body), target) for body in bodies)
    assert "is no longer vectorised" in reasons(packed, scalar)[0]
    assert "is now vectorised (no packed multiplies before" in reasons(scalar, packed, FASTER)[0]
    assert "divisions (none before)" in reasons(packed, dividing)[0]
    assert not any("division" in text for text in reasons(packed, dividing, FASTER))  # it is no cause of a gain


@pytest.mark.parametrize("target", TARGETS)
def test_other_registers_and_addresses_are_no_difference(build, target):
    source = LOOP.format("work", SCALE)
    swapped = source.replace("const float *restrict x, float *restrict y", "float *restrict y, const float *restrict x")
    assert reasons(build(source, target), build(LOOP.format("other", "y[i] /= 7;") + swapped, target)) == []


def test_the_function_that_gained_the_time_leads_whatever_changed_elsewhere(build):
    before = build(LOOP.format("one", SCALE) + LOOP.format("two", SCALE))
    dear = 'y[i] = x[i] / y[i] / (x[i] + 1) / n; __asm__ volatile("");'
    after = build(LOOP.format("one", "y[i] = 3.1 * x[i];") + LOOP.format("two", dear))
    for hot, cold in (("one", "two"), ("two", "one")):
        found = reasons(sampled(before, **{hot: 900, cold: 100}), sampled(after, **{hot: 950, cold: 50}))
        assert found[0].startswith(f"`{hot}`: its hot loop")
    assert not any("`two`" in text for text in reasons(sampled(before, one=500), sampled(after, one=500)))


def test_a_librarys_time_goes_to_the_call_that_can_reach_it(build):
    apart = "__attribute__((noinline)) "
    rest = apart + LOOP.format("rarely", "y[i] = 1;")
    rest += "void run(float *x, float *y, int n) { if (n < 0) rarely(x, y, n); else work(x, y, n); }"
    work = "void touch(float *);" + apart + LOOP.format("work", SCALE)
    before, after = build(work + rest), build(work.replace("{ for", "{ touch(y); for") + rest)
    found = reasons(sampled(before, work=990, run=10), sampled(after, work=490, run=10, libc=500))
    assert found[0] == "`work`: its code outside loops now calls `touch` (no calls before, 1 now)."


def test_code_that_only_moved_is_called_so(build):
    work = LOOP.format("work", SCALE)
    before, after = build(work), build("int pad(void) { return 1; }" + work)
    [only] = reasons(sampled(before, work=500), sampled(after, work=500), Change(1000, 1200))
    assert only.startswith("`work`: its hot loop has the same operations, but starts")


def test_more_work_in_a_turn_is_unrolling_only_if_the_time_did_not_grow_with_it(build):
    loop = LOOP.replace("{{ for", '{{ _Pragma("unroll {}") for')
    once, eightfold = (sampled(build(loop.format("work", count, SCALE + OPAQUE)), work=500) for count in (1, 8))
    assert "is unrolled further" in reasons(once, eightfold, Change(1000, 1200))[0]
    assert "is unrolled less" in reasons(eightfold, once, Change(1000, 1200))[0]
    assert not any("unrolled" in text for text in reasons(once, eightfold, Change(1000, 8000)))


@pytest.mark.parametrize("target", TARGETS)
def test_a_longer_stride_is_found_in_an_index_register_too(build, target):
    loop = LOOP.replace("{{ for", '{{ _Pragma("unroll 1") for')
    near, far = (build(loop.format("work", f"y[i * {step}] = 3 * x[i * {step}];" + OPAQUE), target) for step in (1, 64))
    assert reasons(near, far)[0] == "`work`: its loop steps through memory by 256 bytes (4 before)."
