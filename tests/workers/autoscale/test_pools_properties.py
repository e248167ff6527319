"""What holds for any file of pools."""

import pytest
from hypothesis import example, given

from kernwatch.workers.autoscale.pools import BadPools, read_pools
from tests.damage import damaged_text

POOLS = '[pools.h100]\npartition = "gpu"\ngpus = 1\nsbatch = ["--time=2:00:00", "-Cfast"]\nmax_workers = 4\n'


@pytest.mark.parser
@example(text=POOLS.replace("= 4", f"= {'9' * 5000}"))
@given(text=damaged_text(POOLS))
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "pools.toml"
    path.write_text(text, encoding="utf-8")
    try:
        pools = read_pools(path)
    except BadPools as error:
        assert str(error).startswith(str(path))
    else:
        assert pools and all(option.startswith("-") for pool in pools.values() for option in pool.sbatch)
