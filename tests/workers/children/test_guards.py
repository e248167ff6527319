"""The bytes around a buffer."""

import pytest

from kernwatch.workers.children.runner.guards import Starting
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Contents


def test_a_stray_copy_from_one_outputs_guard_to_anothers_shows(tmp_path):
    y, z = (Starting(name, Contents(role="output", nbytes=8), tmp_path, 4100, 8192, 0xFF) for name in "yz")
    after = y.whole()
    y.require_untouched(after)
    after[y.end : y.end + 4] = z.whole()[z.end : z.end + 4]
    with pytest.raises(Failed, match="past the end of y, at byte 8 of 8"):
        y.require_untouched(after)
