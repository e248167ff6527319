import pytest

from kernwatch.workers.host.locks import Locks


class Waited(Exception):
    pass


def give_up():
    raise Waited


@pytest.mark.parametrize(
    ("held", "wanted", "waits"),
    [
        (("timing", "cpu"), ("timing", "cpu"), True),
        (("timing", "cpu"), ("working",), True),
        (("working",), ("timing", "cpu"), True),
        (("working",), ("working",), False),
        (("timing", "gpu-a"), ("working",), False),
        (("timing", "gpu-a"), ("verifying", "gpu-a"), True),
        (("timing", "gpu-a"), ("timing", "gpu-b"), False),
    ],
)
def test_nothing_shares_hardware_that_is_being_timed(tmp_path, held, wanted, waits):
    def take(how, *hardware):
        return getattr(Locks(tmp_path, give_up), how)(*hardware)

    def attempt():
        try:
            with take(*wanted):
                return False
        except Waited:
            return True

    with take(*held):
        assert attempt() == waits
    assert not attempt()
