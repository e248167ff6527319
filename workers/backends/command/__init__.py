"""A team's own benchmark programs. Each file beside `driver.py` and `harness.py` drives one kind of program."""

from kernwatch.workers.backends import Traits

TRAITS = Traits(
    driver="CommandDevices",
    driver_fix="put `sh` on PATH",
    way="programs",
    compiles_at_launch=False,
)
