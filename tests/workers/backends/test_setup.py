"""C's untimed set-up call, and what it says of a library that does not load."""

from tests.workers import scale
from tests.workers.running import compare_files, run_files

SOURCE = """
static float factor;
void tables(void) { factor = 2; }
void pack(const float *x, float *packed, int n) { for (int i = 0; i < n EXTRA; i++) packed[PLACE] = x[i % n]; }
void k(const float *packed, float *y, int n) { for (int i = 0; i < n; i++) y[i] = factor * packed[PLACE]; }
"""
LAUNCHES = """
@bench.kernel("c")
def kernel(case, variant):
    n, packed = np.int32(case.n), Scratch("packed", 4 * case.n)
    return [
        Kernel("k.c", entry="tables", setup=True),
        Kernel("k.c", entry="pack", args=[Buffer("x"), {filled}, n], setup=True),
        Kernel("k.c", entry="k", args=[packed, Buffer("y"), n]),
    ]
"""


def files(place="i", extra="", filled="packed"):
    bench = scale.bench()["scale/bench.py"].partition("@bench.kernel")[0] + LAUNCHES.format(filled=filled)
    return {"scale/bench.py": bench, "scale/k.c": SOURCE.replace("PLACE", place).replace("EXTRA", extra)}


def test_each_side_keeps_its_own_tables_and_packed_weights(tmp_path):
    (result,) = compare_files(tmp_path, files(), files(place="n - 1 - i"), sanitize=True).results
    assert (result.base_status, result.status, result.identical) == ("ok", "ok", False), result.message
    assert result.base_samples_ns
    assert "ASan and UBSan found nothing" in result.notes


def test_a_set_up_call_is_not_timed(tmp_path):
    slow = files()
    slow["scale/k.c"] = "#include <unistd.h>\n" + slow["scale/k.c"].replace("factor = 2;", "factor = 2; usleep(50000);")
    (result,) = run_files(tmp_path, slow, budget=0.05).results
    assert min(result.samples_ns) < 50e6


def test_a_set_up_call_that_overruns_its_scratch_is_wrong(tmp_path):
    (result,) = run_files(tmp_path, files(extra="+ 1")).results
    assert (result.status, result.message) == ("wrong", "it wrote past the end of packed, at byte 4096 of 4096")


def test_a_set_up_call_cannot_write_the_answer(tmp_path):
    (result,) = run_files(tmp_path, files(filled='Buffer("y")')).results
    assert result.status == "build_failed"
    assert "cannot be given the output 'y'" in result.message


def test_all_undefined_symbols_are_listed_at_once(tmp_path):
    prefix = "float first(float), second(float); extern float table[];\n"
    (result,) = run_files(tmp_path, scale.files(body="y[i] = first(second(x[i])) + table[i];", prefix=prefix)).results
    assert result.status == "build_failed"
    assert "3 undefined symbols: first, second, table." in result.message
