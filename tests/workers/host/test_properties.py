"""What holds for any list of cores from Slurm, and for any description of a processor."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.workers.backends.processor import processor_model
from kernwatch.workers.host.slurm import cpus_of
from tests.damage import damaged_text
from tests.repositories import write_files

pytestmark = pytest.mark.parser

CPUINFO = "cpu family: 6\nmodel\t\t: 85\nmodel name\t: Xeon\nstepping: 7\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Four cores, whose second threads Linux numbers last."""
    root = tmp_path_factory.mktemp("host")
    for cpu in range(8):
        files = {"physical_package_id": "0\n", "thread_siblings_list": f"{cpu % 4},{cpu % 4 + 4}\n"}
        write_files(root / f"sys/devices/system/cpu/cpu{cpu}/topology", files)
    return root


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)).map(sorted), min_size=1, max_size=4))
def test_slurms_threads_are_found_under_linuxs_numbers(root, spans):
    ids = ",".join(f"{first}-{last}" if first < last else str(first) for first, last in spans)
    threads = {one for first, last in spans for one in range(first, last + 1)}
    assert cpus_of(ids, whole_cores=False, root=root) == {one // 2 + one % 2 * 4 for one in threads}


@given(damaged_text(CPUINFO), st.integers(2, 4))
def test_a_processors_model_does_not_depend_on_how_many_there_are(root, text, count):
    models = []
    for copies in 1, count:
        write_files(root, {"proc/cpuinfo": f"processor\t: 0\n{text}\npower\t: on\n\n" * copies})
        models.append(processor_model(root))
    assert models[0] == models[1] != ""
