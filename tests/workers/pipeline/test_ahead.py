"""What is started early, so that a comparison need not wait for it."""

import pytest

from kernwatch.workers.pipeline.kernels.diffs import Diffs
from kernwatch.workers.pipeline.kernels.runners import Runners
from tests.workers import running, scale
from tests.workers.running import compare_files


def test_each_flag_is_confirmed_in_a_process_of_its_own(tmp_path):
    log = tmp_path / "processes"
    prefix = f"""#include <stdio.h>
#include <unistd.h>
__attribute__((constructor)) static void note(void) {{
    FILE *log = fopen("{log}", "a"); fprintf(log, "%d %d\\n", TILE, getpid()); fclose(log);
}}
"""
    base = scale.files(prefix=prefix, axes={"tile": [0, 1, 2]})
    report = compare_files(tmp_path, base, scale.source(body=scale.slow(50), prefix=prefix), budget=5)
    assert [result.verdict for result in report.results] == ["slower"] * 3

    loads = {tuple(line.split()) for line in log.read_text().splitlines()}
    tiles = {process: {tile for tile, other in loads if other == process} for _, process in loads}
    assert sorted(map(sorted, tiles.values())) == [["0"], ["0", "1", "2"], ["1"], ["2"]]


@pytest.mark.parametrize(("body", "status"), [(scale.slow(50), "ok"), ("y[i] = x[i];", "wrong")])
def test_a_gpus_code_is_disassembled_by_a_process_without_the_device(tmp_path, monkeypatch, body, status):
    as_a_gpu = running.devices("c")[0].model_copy(update={"hardware": "gpu-0"})
    monkeypatch.setattr(running, "devices", lambda backend: [as_a_gpu])
    take = Diffs.take

    def without_the_main_runner(*args):
        with monkeypatch.context() as patch:
            patch.delattr(Runners, "main")
            return take(*args)

    monkeypatch.setattr(Diffs, "take", without_the_main_runner)
    (result,) = compare_files(tmp_path, scale.files(), scale.source(body=body)).results
    assert result.status == status
    assert result.code_diff.startswith("--- base")
