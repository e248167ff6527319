"""The backends, a folder each. Its `TRAITS` are read anywhere, and its driver only in the child that uses it."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from kernwatch.reports.backends import Backend

if TYPE_CHECKING:
    from kernwatch.workers.backends.interface import Driver

APT = "sudo apt-get install"


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What is known of a backend without loading its libraries."""

    driver: str
    """The name of the class in its `driver.py`."""
    driver_fix: str
    """What to do where it finds no device."""
    package_fix: str | None = None
    """What to do where one of its Python packages is missing."""
    way: Literal["kernels", "calls", "programs"] = "kernels"
    """The folder of `pipeline/` that measures it."""
    takes: frozenset[str] = frozenset()
    """Which of `Kernel`'s optional fields it has a use for, and whether `args` may hold `images` and `vectors`."""
    needs_group_size: bool = False
    numbered_constants: bool = False
    """Its constants are scalars by their number, not symbols by their name."""
    compiles_at_launch: bool = True
    """A process's first launch may take long, because the driver compiles then."""


def traits(backend: Backend) -> Traits:
    found: Traits = import_module(f"{__name__}.{backend}").TRAITS
    return found


def driver_class(backend: Backend) -> "type[Driver]":
    found: type[Driver] = getattr(import_module(f"{__name__}.{backend}.driver"), traits(backend).driver)
    return found
