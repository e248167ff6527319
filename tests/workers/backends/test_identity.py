"""Hardware that is not here, from what its drivers say and what Linux shows of it."""

import struct
import subprocess
from types import SimpleNamespace

import pytest

from kernwatch.workers.backends import elf, processor
from kernwatch.workers.backends.identity import AMD, INTEL, NVIDIA, Address, Facts, hardware, model
from kernwatch.workers.backends.opencl import devices as opencl
from kernwatch.workers.host.sandbox import Sandbox
from tests.repositories import write_files

ARM, QUALCOMM = 0x13B5, 0x5143
SLOT = Address(0, 3, 0, 0)
ROCM, POCL = "AMD Accelerated Parallel Processing", "Portable Computing Language"


def pci(vendor, device, revision=0, address=SLOT):
    values = {
        "vendor": f"{vendor:#06x}",
        "device": f"{device:#06x}",
        "revision": f"{revision:#04x}",
        "class": "0x030000",
    }
    return {f"sys/bus/pci/devices/{address}/{name}": f"{value}\n" for name, value in values.items()}


def x86(name, family, number, stepping=0):
    return {
        "proc/cpuinfo": f"cpu family\t: {family}\nmodel\t\t: {number}\nmodel name\t: {name}\nstepping\t: {stepping}\n"
    }


def tree(*compatible):
    return {"sys/firmware/devicetree/base/compatible": "\0".join(compatible) + "\0"}


def neoverse_v2(files):
    return {"proc/cpuinfo": "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd4f\n"} | files


def versions(*names, **facts):
    return [Facts(name=name, **facts) for name in names]


LAVAPIPE = versions(
    "llvmpipe (LLVM 15.0.6, 256 bits)", "llvmpipe (LLVM 19.1.1, 256 bits)", driver="llvmpipe", on_cpu=True
)
VEGA = versions("gfx900", "gfx900:xnack-", driver=ROCM, vendor_id=AMD, address=SLOT)
RUSTICL = versions(
    "AMD Radeon Graphics (radeonsi, raphael_mendocino, LLVM 19.1.1, DRM 3.59, 6.11.3-arch1-1)",
    "AMD Radeon Graphics (radeonsi, raphael_mendocino, ACO, DRM 3.61, 6.14.0)",
    driver="rusticl",
    vendor_id=AMD,
)
RADV = versions(
    "Radeon Graphics (RADV GFX1151)",
    "AMD Radeon Graphics (RADV STRIX_HALO)",
    driver="radv",
    vendor_id=AMD,
    device_id=0x1586,
)
ARC = [
    Facts(name="Intel(R) Graphics [0x56a1]", driver="Intel(R) OpenCL HD Graphics", vendor_id=INTEL, device_id=0x56A1),
    Facts(name="Intel(R) Arc(TM) A750 Graphics", driver="Intel(R) OpenCL Graphics", vendor_id=INTEL, device_id=0x56A1),
]
MALI = versions("Mali-LODX r0p0", "Mali-G610 r0p0", "Mali-G610 MC4 r0p0", driver="ARM Platform", vendor_id=ARM)
ORIN = versions("Orin", driver="NVIDIA CUDA", vendor_id=NVIDIA)


def adreno(number):
    facts = {"driver": "QUALCOMM Snapdragon(TM)", "vendor_id": QUALCOMM, "detail": f"OpenCL 2.0 Adreno(TM) {number}"}
    return versions("QUALCOMM Adreno(TM)", f"QUALCOMM Adreno(TM) {number}", **facts)


# Each is one model: its host's files, and what its driver has called it over time.
MODELS = [
    (x86("AMD EPYC", 26, 2), LAVAPIPE),
    (x86("AMD EPYC", 25, 17), LAVAPIPE),
    (x86("Intel(R) Xeon(R) CPU @ 2.20GHz", 6, 79), LAVAPIPE),
    (x86("Intel(R) Xeon(R) CPU @ 2.20GHz", 6, 85, 7), LAVAPIPE),
    (neoverse_v2({"sys/class/dmi/id/sys_vendor": "Amazon EC2\n"}), LAVAPIPE),
    (neoverse_v2({"sys/class/dmi/id/sys_vendor": "Google\n"}), LAVAPIPE),
    (
        x86("AMD EPYC", 26, 2),
        versions("pthread-skylake-avx512-AMD EPYC", "cpu-znver5-AMD EPYC", driver=POCL, on_cpu=True),
    ),
    (
        x86("AMD EPYC", 26, 2),
        versions("basic-znver3-AMD EPYC", "cpu-minimal-znver5-AMD EPYC", driver=POCL, on_cpu=True),
    ),
    (pci(AMD, 0x687F, 0xC1), VEGA),
    (pci(AMD, 0x687F, 0xC3), VEGA),
    (pci(AMD, 0x6860, 0x01), VEGA),
    (pci(AMD, 0x164E, 0xC1), RUSTICL),
    (pci(AMD, 0x1506, 0xC1), RUSTICL),
    ({}, RUSTICL),
    (pci(AMD, 0x1586, 0xC1), RADV),
    ({}, RADV),
    (pci(INTEL, 0x56A1, 8), ARC),
    (tree("radxa,rock-5b", "rockchip,rk3588"), MALI),
    (tree("mediatek,mt6895"), MALI),
    ({}, adreno(630)),
    ({}, adreno(740)),
    (tree("nvidia,p3737-0000+p3701-0000", "nvidia,p3701-0000", "nvidia,tegra234"), ORIN),
    (tree("nvidia,p3768-0000+p3767-0005", "nvidia,p3767-0005", "nvidia,tegra234"), ORIN),
    ({}, versions("A100-SXM4-40GB", "NVIDIA A100-SXM4-40GB", driver="NVIDIA CUDA", vendor_id=NVIDIA)),
    ({}, versions("NVIDIA A100-SXM4-40GB MIG 1g.5gb", driver="NVIDIA CUDA", vendor_id=NVIDIA)),
]


def test_no_update_changes_a_model_and_no_two_models_meet(tmp_path):
    seen = []
    for index, (files, over_time) in enumerate(MODELS):
        write_files(root := tmp_path / str(index), files)
        (found,) = {model(facts, root) for facts in over_time}
        assert found not in seen
        seen.append(found)
    assert "PCI 1002:687f rev c3, AMD Accelerated Parallel Processing" in seen


@pytest.mark.parametrize(
    ("files", "chip"),
    [
        ({"sys/class/dmi/id/sys_vendor": "Amazon EC2\n"}, " (Graviton 4)"),
        ({"sys/class/dmi/id/sys_vendor": "Google\n"}, " (Axion)"),
        ({"sys/class/dmi/id/sys_vendor": "Supermicro\n", "sys/devices/soc0/soc_id": "jep106:036b:0241\n"}, " (Grace)"),
        ({"sys/class/dmi/id/sys_vendor": "Another Cloud\n"}, " (Another Cloud)"),
        ({}, ""),
    ],
)
def test_chips_with_one_arm_core_have_their_own_names(tmp_path, files, chip):
    write_files(tmp_path, neoverse_v2(files))
    assert processor.core_name(tmp_path).endswith(" 0x41/0xd4f")
    assert processor.processor_name(tmp_path) == processor.core_name(tmp_path) + chip


@pytest.mark.parametrize(
    ("files", "vendor", "address"),
    [(pci(INTEL, 0x56A1), INTEL, SLOT), (pci(AMD, 0x744C), AMD, SLOT), ({}, ARM, None), ({}, QUALCOMM, None)],
)
def test_opencl_and_vulkan_take_one_lock(tmp_path, files, vendor, address):
    write_files(tmp_path, files)
    through = [
        Facts(name="GPU", driver="Vulkan", vendor_id=vendor, uuid=b"v" * 16, address=address),
        Facts(name="GPU", driver="OpenCL", vendor_id=vendor, uuid=b"c" * 16, address=address),
        Facts(name="GPU", driver="An older OpenCL", vendor_id=vendor),
    ]
    assert len({hardware(facts, tmp_path) for facts in through}) == 1


def test_two_gpus_are_never_taken_for_one(tmp_path):
    write_files(tmp_path, pci(INTEL, 0x56A1) | pci(INTEL, 0x56A1, address=Address(0, 4, 0, 0)))
    gpus = [
        *(Facts(name="GPU", driver="Intel", vendor_id=INTEL, index=index) for index in (0, 1)),
        Facts(name="GPU", driver="Clover", vendor_id=AMD),
        *(
            Facts(name="GPU", driver="anv", vendor_id=INTEL, uuid=b"u" * 16, address=SLOT._replace(bus=n))
            for n in (3, 4)
        ),
        *(Facts(name="MIG", driver="NVIDIA", vendor_id=NVIDIA, uuid=bytes([n]) * 16, address=SLOT) for n in (1, 2)),
    ]
    assert len({hardware(facts, tmp_path) for facts in gpus}) == len(gpus)


def test_amds_opencl_gpus_that_differ_only_in_their_domain_are_found(tmp_path, monkeypatch):
    addresses = [Address(domain, 0, 0, 0) for domain in (9, 2)]
    write_files(tmp_path, {"sys/class/kfd/kfd/topology/nodes/0/properties": "simd_count 0\nlocation_id 0\ndomain 0\n"})
    for node, address in zip((2, 10), addresses, strict=True):
        properties = f"simd_count 1216\nlocation_id 0\ndomain {address.domain}\n"
        write_files(tmp_path, {f"sys/class/kfd/kfd/topology/nodes/{node}/properties": properties})
        write_files(tmp_path, pci(AMD, 0x74B5, address=address))
    answers = {0x4037: struct.pack("<I17x3B", 1, 0, 0, 0), 0x4038: b"AMD Instinct MI300X VF\0"}
    monkeypatch.setattr(opencl, "query_device", lambda device, what, nbytes: answers.get(what))
    platform = SimpleNamespace(name=ROCM, version="OpenCL 2.1 AMD-APP")
    gpus = [SimpleNamespace(name="gfx942", type=4, vendor_id=AMD, driver_version="3614", int_ptr=n) for n in (1, 2)]
    found = [opencl.describe(platform, gpu, gpus, tmp_path) for gpu in gpus]
    by_vulkan = [Facts(name="MI300X", driver="radv", vendor_id=AMD, address=address) for address in addresses]
    assert [one.hardware for one in found] == [hardware(facts, tmp_path) for facts in by_vulkan]
    assert {one.model for one in found} == {f"PCI 1002:74b5 rev 00, {ROCM}"}


def test_a_gpus_sandbox_has_the_nodes_of_adreno_and_jetson(tmp_path):
    nodes = {"kgsl-3d0", "dma_heap/system", "ion", "nvmap", "nvgpu/igpu0/ctrl", "nvhost-ctrl-gpu"}
    write_files(tmp_path, dict.fromkeys([*nodes, "dma_heap/secure", "kvm"], "node"))
    for gpu, expected in (True, nodes), (False, set()):
        find = ["find", "/dev", "-size", "1", "-type", "f", "-printf", "%P\n"]
        command = Sandbox(device_folder=tmp_path).wrap(find, readable=[], writable=[], gpu=gpu)
        assert set(subprocess.check_output(command, text=True, cwd="/").split()) == expected


def test_aarch64_disassembly_keeps_constants_and_drops_places(tmp_path):
    def listing(offset, padding):
        body = (
            f"before: .fill {padding}, 4, 0xd503201f\n.globl k\nk: ldr q0, [x1, #{offset}]\nmov w0, #7\nb.ne k+4\nret\n"
        )
        (tmp_path / "k.s").write_text(body)
        subprocess.run(["aarch64-linux-gnu-gcc", "-shared", "-nostdlib", "k.s", "-o", "k.so"], check=True, cwd=tmp_path)
        return [
            " ".join(line.split()) for line in elf.disassemble(tmp_path / "k.so").partition("<k>:\n")[2].splitlines()
        ]

    assert listing(32, 1) == listing(32, 9) == ["ldr q0, [x1, #32]", "mov w0, #0x7", "b.ne <k>", "ret"]
    assert listing(48, 1)[0] == "ldr q0, [x1, #48]"
