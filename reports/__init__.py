"""Reports: the models that `--json` and the REST API give, their statistics and their rendering. No I/O.

Only `Report` and `Result` are public.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernwatch.reports.models import Report, Result
else:

    def __getattr__(name: str) -> object:
        """On first use, because `--help` and a `bench.py` read the list of backends without loading pydantic."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.models"), name)


__all__ = ["Report", "Result"]
