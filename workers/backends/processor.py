"""What the host's processor is called."""

import platform
import re
from contextlib import suppress
from pathlib import Path

# Arm's cores carry the designer's number alone, so the chip shows only in the firmware's tables.
_CHIPS = {
    ("Amazon EC2", "0x41/0xd0c"): "Graviton 2",
    ("Amazon EC2", "0x41/0xd40"): "Graviton 3",
    ("Amazon EC2", "0x41/0xd4f"): "Graviton 4",
    ("Google", "0x41/0xd4f"): "Axion",
    ("Microsoft Corporation", "0x41/0xd49"): "Cobalt 100",
    ("jep106:036b:0241", "0x41/0xd4f"): "Grace",
}


def read(root: Path, path: str) -> str:
    """Empty where this host has no such file."""
    with suppress(OSError):
        return (root / path).read_text(errors="replace").strip()
    return ""


def _cpuinfo(root: Path, field: str) -> list[str]:
    return [value.strip() for value in re.findall(rf"(?m)^{field}\s*: (.*)$", read(root, "proc/cpuinfo"))] or [""]


def board(root: Path) -> list[str]:
    """What the device tree says that this is, from the board down to the chip."""
    return [*filter(None, read(root, "sys/firmware/devicetree/base/compatible").split("\0"))]


def processor_features(root: Path = Path("/")) -> str:
    return _cpuinfo(root, "flags")[0] or _cpuinfo(root, "Features")[0]


def core_name(root: Path = Path("/")) -> str:
    """With family and model, because virtual machines give whole generations one name."""
    name, family, model, designer, part = (
        _cpuinfo(root, field)[0] for field in ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    )
    if name:
        return name if re.search(r"\d", name) else f"{name} ({family}/{model})"
    return f"{platform.machine()} {designer}/{part}"


def processor_model(root: Path = Path("/")) -> str:
    """Clouds give several generations one name, such as `Intel(R) Xeon(R) CPU @ 2.20GHz`."""
    name, numbers = processor_name(root), [_cpuinfo(root, field)[0] for field in ("cpu family", "model", "stepping")]
    return f"{name} {'/'.join(numbers)}" if all(numbers) and not re.search(r"\d{3}", name) else name


def processor_name(root: Path = Path("/")) -> str:
    designer, part = _cpuinfo(root, "CPU implementer")[0], _cpuinfo(root, "CPU part")[0]
    if not part:
        return core_name(root)
    chip_ids = (read(path, "soc_id") for path in sorted(root.glob("sys/devices/soc[01]")))
    makers = [*filter(None, [*board(root)[-1:], *chip_ids, read(root, "sys/class/dmi/id/sys_vendor")])]
    known = (chip for maker in makers if (chip := _CHIPS.get((maker, f"{designer}/{part}"))))
    chip = next(known, next(iter(makers), ""))
    return f"{core_name(root)} ({chip})" if chip else core_name(root)
