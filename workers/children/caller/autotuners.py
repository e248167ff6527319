"""What libraries compile and tune at a first call: where they keep it, and what Triton's autotuners chose."""

import gc
import os
import sys
from pathlib import Path

from kernwatch.reports.terms import clip
from kernwatch.workers.wire.calls import MAX_ACTIVITIES

_KEYED_BY_CONTENT = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR", "CUPY_CACHE_DIR")
_KEYED_BY_NAME = ("TORCH_EXTENSIONS_DIR", "NUMBA_CACHE_DIR")


def keep_caches_in(pooled: Path, own: Path) -> None:
    """They start empty, or they would falsify build times. Both sides may share only those keyed by content."""
    folders = {name: pooled / name.lower() for name in _KEYED_BY_CONTENT}
    folders |= {name: own / name.lower() for name in _KEYED_BY_NAME}
    os.environ.update({name: str(folder) for name, folder in folders.items()})
    if jax := sys.modules.get("jax"):  # which read its variables when it was imported
        jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])


class Autotuners:
    """Made before a call, and read after it."""

    def __init__(self) -> None:
        kind = getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
        self._tuners = [one for one in gc.get_objects() if issubclass(type(one), kind)] if kind else []
        for tuner in self._tuners:
            vars(tuner).pop("best_config", None)

    def choices(self) -> dict[str, str]:
        used = [tuner for tuner in self._tuners if hasattr(tuner, "best_config") and len(tuner.configs) > 1]
        return {clip(tuner.base_fn.__name__, 200): _spelled(tuner.best_config) for tuner in used[:MAX_ACTIVITIES]}


def _spelled(config: object) -> str:
    settings = (setting.replace(": ", "=") for setting in str(config).split(", "))
    return clip(",".join(setting for setting in settings if not setting.endswith("=None")), 500)
