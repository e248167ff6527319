import pytest

from kernwatch.reports.unmatched import MAX_NAMES, Unmatched, why_nothing

FILTERS = {"benchmark": ["sax*"], "case": ["n=7"], "variant": ["tile=3"]}


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        ({"benchmark": ["a", "b"]}, "The benchmark filter `sax*` matches no benchmark. The benchmarks are: `a`, `b`."),
        ({"benchmark": ["a"], "backend": ["cuda"]}, "No benchmark that matches `sax*` has a kernel for the backends"),
        ({"case": ["n=1"], "backend": ["cuda"]}, "The case filter `n=7` matches no case. The cases are: `n=1`."),
        ({"variant": [""], "case": ["n=1"]}, "`tile=3` matches no variant. These benchmarks name no variants."),
        ({"case": [f"n={n}" for n in range(MAX_NAMES + 1)]}, f"`n={MAX_NAMES - 1}`, and more."),
        ({}, "No kernel matches the benchmark filter `sax*` and the case filter `n=7`"),
    ],
)
def test_the_filter_that_left_out_the_last_kernel_is_named(found, reason):
    assert reason in why_nothing(FILTERS, [Unmatched(stage=stage, names=names) for stage, names in found.items()])
