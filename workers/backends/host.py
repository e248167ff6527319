"""The host's own processor, memory and programs, as several backends need them."""

import ctypes
import mmap
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from kernwatch.workers.backends.interface import Bytes
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Recipe

libc = ctypes.CDLL(None)
libc.mprotect.argtypes = libc.memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


def last_level_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().strip().removesuffix("K")) << 10 for size in sizes), default=32 << 20)


def fenced_pages(nbytes: int) -> Bytes:
    """Fresh pages between two that fault when touched, so that a wild write cannot land in another buffer."""
    page = mmap.PAGESIZE
    inner = -(-nbytes // page) * page
    mapping = mmap.mmap(-1, inner + 2 * page, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if nbytes >= 4 << 20:  # as NumPy does
        with suppress(OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
    whole = np.frombuffer(mapping, np.uint8)
    for fence in (0, page + inner):
        libc.mprotect(whole.ctypes.data + fence, page, 0)
    return whole[page : page + nbytes]


def same_bytes(one: Bytes, other: Bytes) -> bool:
    """Several times quicker than NumPy's comparison, which makes an array of the answers."""
    return not libc.memcmp(one.ctypes.data, other.ctypes.data, one.size)


def run_tool(argv: Sequence[str | Path], cwd: str | None = None, timeout: float | None = None) -> str:
    """Runs a compiler or a build command, and gives what it printed."""
    with tempfile.TemporaryFile() as log:  # not a pipe, which a build's daemon would hold open
        try:
            done = subprocess.run(argv, cwd=cwd, stdout=log, stderr=log, timeout=timeout)
        except OSError as error:
            raise Failed("build_failed", f"{argv[0]} could not be started: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise Failed("timed_out", f"its command did not finish within {timeout:g} s") from None
        log.seek(0)
        output = log.read().decode(errors="replace").strip()
    if done.returncode:
        # A long log ends with its cause, or for a compiler begins with it.
        output = output if len(output) <= 6000 else f"{output[:3000]}\n…\n{output[-3000:]}"
        if -done.returncode in (signal.SIGKILL, signal.SIGTERM):
            output += "\nKilled"  # as a shell says it, which is how the host's trouble is known
        raise Failed("build_failed", output or f"{argv[0]} exited with status {done.returncode}")
    return output


@cache
def tool_version(program: str) -> str:
    return run_tool([program, "--version"]).partition("\n")[0]


def preprocessor_flags(recipe: Recipe) -> list[str]:
    folders = [str(Path(recipe.source).parent), *recipe.include]
    return [*(f"-D{name}={value}" for name, value in recipe.defines.items()), *(f"-I{path}" for path in folders)]


def read_source(recipe: Recipe) -> str:
    return Path(recipe.source).read_text(encoding="utf-8-sig", errors="replace")
