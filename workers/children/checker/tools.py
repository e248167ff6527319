"""Each backend's checker: how it is started, and how its findings read."""

import os
import platform
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernwatch.reports.backends import Backend
from kernwatch.workers.backends import APT
from kernwatch.workers.backends.c.driver import compiler_of
from kernwatch.workers.backends.host import run_tool
from kernwatch.workers.wire.messages import Recipe

_VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"
_INSTRUMENTED = (".c", ".cc", ".cpp", ".cxx")
_MAX_LINES = 8
_NOISE = re.compile(
    r"^=+(\d+==)?(ERROR:)?| \(?(at )?pc 0x.*| thread T\d+| at 0x[0-9a-f]+(?=$| thread)|(?<=#\d) 0x[0-9a-f]+"
    r"|Object \d+: handle = [^|]*\| MessageID = \w+ \| |^VUID\S+ / \w+\): msgNum: \S+ - "
    r"| Command buffer \(0x.*?Index = \d+\. | Unable to find SPIR-V OpLine.*| The Vulkan spec states: .*"
)


class NoChecker(Exception):
    """Why a kernel cannot be checked here, and what would fix it."""


@dataclass(frozen=True, kw_only=True)
class Checker:
    name: str
    start: str
    """Matches the first line of a finding."""
    detail: str
    """Matches those of the next lines that are worth reading."""
    prefix: Sequence[str] = ()
    quick: Sequence[str] = ()
    """More of the prefix, which checks only the first and last groups."""
    environment: Mapping[str, str] = field(default_factory=dict)
    flags: Sequence[str] = ()
    """For the compiler. The kernel's own come after them, and so can turn a check off."""
    own_device: bool = False

    def finding(self, output: str) -> str | None:
        """The first, without the process's id and registers."""
        if not (found := re.search(rf"(?m)^.*({self.start}).*$", output)):
            return None
        lines = [found[0]]
        for line in output[found.end() :].splitlines():
            if re.search(self.start, line) or re.match(r"allocated by|=+ +Saved host", line):
                break
            lines += [line] * bool(re.search(self.detail, line))
        text = "\n".join(_NOISE.sub("", line).strip() for line in lines[:_MAX_LINES])
        return text if text.startswith("AddressSanitizer") else f"{self.name}: {text}"


def _sanitizers(recipes: Sequence[Recipe]) -> Checker:
    sources = [name for recipe in recipes for name in (recipe.source, *recipe.link)]
    if not any(name.endswith(_INSTRUMENTED) for name in sources):
        raise NoChecker("ASan and UBSan need C or C++ sources")
    compiler = compiler_of(recipes[0])
    clang = "clang" in run_tool([compiler, "--version"])
    names = [f"libclang_rt.asan-{platform.machine()}.so", "libclang_rt.asan.so"] if clang else ["libasan.so"]
    places = (run_tool([compiler, f"-print-file-name={name}"]) for name in names)
    if not (runtime := next((place for place in places if place.startswith("/")), None)):
        package = "libclang-rt-dev" if clang else "libasan8"
        raise NoChecker(f"{compiler} has no AddressSanitizer library ({APT} {package})")
    return Checker(
        name="ASan and UBSan",
        start=r"ERROR: AddressSanitizer: (?!failed to|out of memory)|: runtime error: ",
        detail=r"^(READ|WRITE) of|^ +#[012] .*(?<!timer\.c):\d+$|is located|flows this variable|caused by",
        # ASan looks for the function that throws C++ exceptions as it starts.
        environment={"LD_PRELOAD": f"{runtime} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0:redzone=256"},
        flags=["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Wl,-Bsymbolic"],
    )


def _oclgrind(recipes: Sequence[Recipe]) -> Checker:
    if not shutil.which("oclgrind"):
        raise NoChecker(f"Oclgrind is not installed ({APT} oclgrind)")
    # Its own limits are those of a small device.
    limits = {"global-mem-size": 2 << 30, "constant-mem-size": 1 << 30, "local-mem-size": 4 << 20, "max-wgsize": 4096}
    options = [word for name, value in limits.items() for word in (f"--{name}", str(value))]
    return Checker(
        name="Oclgrind",
        start=r"^Invalid (read|write|memory)|data race at|divergence detected|^Index \(\d+\) exceeds|^Unaligned",
        detail=r"ntity:|At line",
        prefix=["oclgrind", "--data-races", "--max-errors", "2", *options],
        quick=["--quick"],
        own_device=True,
    )


def _validation_layer(recipes: Sequence[Recipe]) -> Checker:
    import vulkan

    # The loader would pass over a missing layer in silence.
    if all(layer.layerName != _VALIDATION_LAYER for layer in vulkan.vkEnumerateInstanceLayerProperties()):
        raise NoChecker(f"Vulkan's validation layer is not installed ({APT} vulkan-validationlayers)")
    enabled = "VK_VALIDATION_FEATURE_ENABLE_GPU_ASSISTED_EXT"
    return Checker(
        name="Vulkan's validation layer",
        start=r"Validation Error: \[",
        detail=r"^(?! *(Objects|\[\d+\]))\S",
        environment={"VK_INSTANCE_LAYERS": _VALIDATION_LAYER, "VK_LAYER_ENABLES": enabled},
    )


def _compute_sanitizer(recipes: Sequence[Recipe]) -> Checker:
    toolkits = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    folders = [*os.get_exec_path(), *(str(Path(toolkit, "bin")) for toolkit in toolkits if toolkit)]
    if not (program := shutil.which("compute-sanitizer", path=os.pathsep.join(folders))):
        raise NoChecker("compute-sanitizer is not installed (it comes with the CUDA Toolkit)")
    return Checker(
        name="compute-sanitizer",
        start=r"^=+ (Invalid |Misaligned|Out-of-range|Illegal instruction|Trace/breakpoint|Stack overflow)",
        detail=r"^=+ +(at |by thread|Address|Access|and is)",
        prefix=[program, "--report-api-errors", "no", "--padding", "1024", "--print-limit", "1", "--error-exitcode=1"],
        flags=["-lineinfo"],
    )


CHECKERS: dict[Backend, Callable[[Sequence[Recipe]], Checker]] = {
    "c": _sanitizers,
    "opencl": _oclgrind,
    "vulkan": _validation_layer,
    "cuda": _compute_sanitizer,
}
