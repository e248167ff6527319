"""Where a host keeps its build cache and its hardware locks, and how it dispatches shaders."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernwatch"


class HostSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KERNWATCH_", env_ignore_empty=True)

    cache_dir: Path = Field(default_factory=_default_cache)
    # Not under TMPDIR, which differs between the users and services that must share the locks.
    lock_dir: Path = Path("/tmp/kernwatch-locks")
    vulkan_dispatch: Literal["direct", "kp"] = "direct"
    python: Path | None = None
    """Runs each `bench.py` for which neither `--python` nor the repository names an interpreter."""
