"""What a worker's operator can change, as `KERNWATCH_…` variables."""

import os
from pathlib import Path
from typing import Literal

from pydantic import ByteSize, PositiveInt

from kernwatch.workers.host.sandbox import Limits, Sandbox, interpreter_paths
from kernwatch.workers.settings import HostSettings


class WorkerSettings(HostSettings):
    sandbox: Literal["auto", "required", "off"] = "auto"
    sandbox_paths: str = ""
    sandbox_hidden: str = ""
    sandbox_memory: ByteSize = ByteSize(Limits.memory_bytes)
    sandbox_processes: PositiveInt = Limits.processes
    sandbox_file_size: ByteSize = ByteSize(Limits.file_bytes)
    sandbox_installs: bool = False
    source_cache_size: ByteSize = ByteSize(2 << 30)
    measure_ceilings: bool = True
    health_file: Path | None = None

    def make_sandbox(self) -> Sandbox:
        limits = Limits(self.sandbox_memory, self.sandbox_processes, self.sandbox_file_size)
        extra = [*_paths(self.sandbox_paths), *(interpreter_paths(self.python.expanduser()) if self.python else ())]
        return Sandbox(limits, extra=extra, hidden=[self.cache_dir, *_paths(self.sandbox_hidden)])


def _paths(text: str) -> list[Path]:
    return [Path(part).expanduser().absolute() for part in text.split(os.pathsep) if part]
