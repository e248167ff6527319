"""`python start.py MODULE FOLDER` runs a child under any interpreter, though kernwatch is not installed there."""

import gc
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

OLDEST_PYTHON = (3, 10)

if __name__ == "__main__":
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"{sys.executable} is Python {sys.version.split()[0]}, and benchmarks need 3.10 or newer")
    if not find_spec("numpy"):
        sys.exit(f"{sys.executable} lacks NumPy, which every benchmark needs: install numpy for it")
    here = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here.resolve()]
    # Only kernwatch's own folders come from its install. The packages beside them were built for another interpreter.
    package = sys.modules["kernwatch"] = ModuleType("kernwatch")
    package.__path__ = [str(here.parents[1])]
    del sys.argv[0]
    gc.disable()  # until `serve`, as imports leave no garbage
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
