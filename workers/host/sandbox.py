"""Runs a repository's code under bubblewrap: no network, no token, only the files it needs, and within limits."""

import os
import shlex
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import psutil

GIB = 1 << 30

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/localtime"),
    *("/etc/OpenCL", "/etc/vulkan", "/etc/glvnd", "/etc/clang"),
    "/sys/devices/system",  # PoCL and the cache flush read the processor's layout here
    # These name an Arm chip, and a device must be found inside under the name that it has outside.
    *("/sys/class/dmi/id/sys_vendor", "/sys/firmware/devicetree/base/compatible"),
    *("/sys/devices/soc0/soc_id", "/sys/devices/soc1/soc_id"),
)
_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/pki/tls/certs"),
    *("/etc/pki/ca-trust", "/etc/pip.conf", "/etc/uv", "/etc/conda"),
)
_GPU_RUNTIMES = ("rocm*", "amdgpu*", "intel")  # in /opt. ROCm's libraries are registered under their version's folder
_GPU_NODES = (
    *("nvidia*", "dri/renderD*", "kfd", "dxg", "mali*"),
    *("kgsl-3d0", "dma_heap/system", "ion"),  # Adreno
    *("nvmap", "nvgpu", "nvhost-*"),  # Jetson
)
_PATH_VARIABLES = (
    *("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"),
    *("LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_HOME", "CUDA_PATH"),
)
_PACKAGES = ("kernwatch.formats", "kernwatch.kernels", "kernwatch.reports", "kernwatch.workers")


class SandboxUnavailable(Exception):
    """Says why, and what would fix it."""


def _half_the_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


@dataclass(frozen=True)
class Limits:
    memory_bytes: int = max(_half_the_memory(), 2 * GIB)
    processes: int = 1024
    """Threads count too, and CPU drivers start a few for each core."""
    file_bytes: int = 8 * GIB
    temporary_bytes: int = 2 * GIB
    """For each of `/tmp` and `/dev/shm`."""


@dataclass(frozen=True)
class Sandbox:
    limits: Limits = field(default_factory=Limits)
    extra: Sequence[Path] = ()
    """More to read, such as a compiler outside the system folders."""
    hidden: Sequence[Path] = ()
    """Folders that stay out of sight even where they lie inside a readable one."""
    device_folder: Path = Path("/dev")
    """Where the host keeps its device nodes."""
    name: str = "sandbox"
    """The host name inside, by which `enforce` knows this sandbox's processes."""
    network: bool = False
    """Only for a trusted command that installs packages, where the worker's operator allows it."""

    def shows(self, path: Path) -> bool:
        shared = _outermost([*_host_paths(), *self.extra])
        return any(map(path.is_relative_to, shared)) and not any(map(path.is_relative_to, self.hidden))

    def wrap(self, argv: Sequence[str], *, readable: Sequence[Path], writable: Sequence[Path], gpu: bool) -> list[str]:
        """The command that runs `argv` in the sandbox, where every path keeps its name.

        The environment is passed on as it is, so give the process a clean one. A death by signal N shows as exit
        status 128 + N. The sandbox ends with the thread that started it.
        """
        temporary = ["--size", str(self.limits.temporary_bytes), "--tmpfs"]
        command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--disable-userns"]
        command += ["--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", self.name]
        command += ["--proc", "/proc", "--dev", "/dev", *temporary, "/dev/shm", *temporary, "/tmp"]
        command += ["--setenv", "HOME", "/tmp", "--setenv", "TMPDIR", "/tmp"]
        command += ["--setenv", "PYTHONUSERBASE", site.getuserbase()]
        command += ["--share-net"] * self.network

        wanted = map(Path, ("/sys",) * gpu + _NETWORK * self.network)
        shared = _outermost([*_host_paths(), *self.extra, *wanted])
        for path in shared:
            # Where /lib links into /usr it must stay a link: PoCL finds its headers by going up from its library.
            merged = str(path) in _SYSTEM and path.is_symlink() and path.resolve().is_relative_to("/usr")
            command += ["--symlink" if merged else "--ro-bind", str(path.resolve()), str(path)]
        for node in (node for pattern in _GPU_NODES for node in self.device_folder.glob(pattern) if gpu):
            command += ["--dev-bind", str(node), str("/dev" / node.relative_to(self.device_folder))]
        masks = sorted(set(_appearances(self.hidden, shared)))
        for path in masks:
            command += ["--tmpfs", str(path)]

        # Parents first, so that a folder inside another keeps its own mode.
        modes = {path.absolute(): "--ro-bind" for path in readable} | {path.absolute(): "--bind" for path in writable}
        for path in sorted(modes):
            command += [modes[path], str(path), str(path)]
        for path in (*masks, Path("/dev"), Path("/")):
            command += ["--remount-ro", str(path)]

        # The data limit counts writable memory alone. One on address space would stop CUDA and PoCL, which reserve
        # far more than they use. The process limit is set inside so that it counts this sandbox, not the whole user.
        limits = {"data": self.limits.memory_bytes, "nproc": self.limits.processes, "fsize": self.limits.file_bytes}
        options = [f"--{name}={value}" for name, value in limits.items()]
        return [*command, "--", "/usr/bin/prlimit", *options, "--core=0", "--", *argv]

    def enforce(self) -> Iterator[str]:
        """Kills each running command whose processes together are over a limit, and says why.

        The kernel's own limits count memory for each process apart, and exempt root from the one on processes.
        """
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if self.name not in child.cmdline():
                    continue
                memory = threads = 0
                for process in child.children(recursive=True):
                    with suppress(psutil.Error):
                        memory += process.memory_info().rss
                        threads += process.num_threads()
                if memory > self.limits.memory_bytes or threads > self.limits.processes:
                    child.kill()
                    yield (
                        f"killed a sandbox that used {memory >> 20} MiB and {threads} processes or threads; "
                        f"its limits are {self.limits.memory_bytes >> 20} MiB and {self.limits.processes}"
                    )

    def check(self) -> None:
        """Raises `SandboxUnavailable` unless kernwatch's Python starts in the sandbox on this host."""
        if not shutil.which("bwrap"):
            raise SandboxUnavailable("bubblewrap is not installed; install it (Debian: apt-get install bubblewrap)")
        command = self.wrap([sys.executable, "-c", "import kernwatch.workers"], readable=[], writable=[], gpu=False)
        environment = {name: os.environ[name] for name in _PATH_VARIABLES if name in os.environ}
        done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True, errors="replace")
        if done.returncode:
            complaint = done.stderr.strip() or f"exit status {done.returncode}"
            raise SandboxUnavailable(f"bubblewrap does not start here ({complaint}); {_remedy(complaint)}")


def _remedy(complaint: str) -> str:
    if "setting up uid map: Permission denied" in complaint or "loopback: Failed RTM_NEWADDR" in complaint:
        profile, installed = Path(__file__).with_name("apparmor.profile"), "/etc/apparmor.d/kernwatch"
        return (
            "that is how AppArmor denies it a user namespace, on Ubuntu 24.04 and later. To allow it, run: "
            f"sudo cp {shlex.quote(str(profile))} {installed} && sudo apparmor_parser -r {installed}. "
            "For a container, load that file on its host and use --security-opt apparmor=kernwatch-worker"
        )
    if "Failed to make / slave" in complaint:
        return "the container's AppArmor profile forbids mounts; docs/containers.md has the options that allow them"
    if "Can't mount proc" in complaint:
        return (
            "a part of /proc is mounted over, as Docker and NVIDIA's container toolkit do. Start the container with "
            "--security-opt systempaths=unconfined, and for NVIDIA with --volume /proc:/closed/proc too"
        )
    return "it must be version 0.8 or newer, on a host or container that allows user namespaces"


def interpreter_paths(python: Path) -> list[Path]:
    """What another Python needs to read. It is asked outside the sandbox, so it must be the operator's own choice."""
    code = "import site, sys; print(sys.executable, sys.prefix, sys.base_prefix, *site.getsitepackages(), sep='\\n')"
    with suppress(OSError, subprocess.CalledProcessError):  # a task that uses it will say what is wrong
        executable, *folders = subprocess.check_output([python, "-I", "-c", code], text=True).splitlines()
        return [*_links(Path(executable)), *map(Path, folders)]
    return []


def _links(python: Path) -> Iterator[Path]:
    while python.is_symlink():
        python = Path(os.path.normpath(python.parent / python.readlink()))
        yield python


def _host_paths() -> Iterator[Path]:
    yield from map(Path, (*_SYSTEM, sys.prefix, sys.base_prefix, *site.getsitepackages()))
    for pattern in _GPU_RUNTIMES:
        yield from Path("/opt").glob(pattern)
    if site.ENABLE_USER_SITE:
        yield Path(site.getusersitepackages())
    yield from _links(Path(sys.executable))
    for package in _PACKAGES:
        yield Path(str(files(package)))
    for name in _PATH_VARIABLES:
        yield from map(Path, os.environ.get(name, "").split(os.pathsep))


def _outermost(paths: Iterable[Path]) -> list[Path]:
    present = {path for path in paths if path.is_absolute() and path != Path("/") and os.access(path, os.R_OK)}
    return sorted(path for path in present if present.isdisjoint(path.parents))


def _appearances(folders: Iterable[Path], shared: Sequence[Path]) -> Iterator[Path]:
    """Each name under which one of the folders would show, links included."""
    for folder in (folder.resolve() for folder in folders if folder.is_dir()):
        for path in shared:
            if folder != path.resolve() and folder.is_relative_to(path.resolve()):
                yield path / folder.relative_to(path.resolve())
