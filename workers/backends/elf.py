"""Shared objects: which libraries are a kernel's own, and how to load them apart from another commit's.

The dynamic loader takes two libraries with one name for the same library, so head would silently call base's code.
Each load therefore gets copies of its libraries under names that were never used before.
"""

import ctypes
import hashlib
import io
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kernwatch.reports.models import Model
from kernwatch.workers.backends.host import libc, run_tool
from kernwatch.workers.wire.channel import Failed

_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")
# These hold search paths and ids that depend on where the library was built, or addresses that move with those.
_PLACE_DEPENDENT = (".dynstr", ".dynsym", ".dynamic", ".note.gnu.build-id", ".gnu.version_r", ".gnu.version_d")
_SHF_ALLOC, _SHF_EXECINSTR = 2, 4
_STB_WEAK = 2
_OPENING = re.compile(r"_*(f|fre|dl|p)?open(at|dir)?(64)?(_2)?|_Z\w*basic_(filebuf|i?fstream)\w*")
_MAX_LISTED = 100

libc.dlclose.argtypes = (ctypes.c_void_p,)


class Library(Model):
    file: str
    names: dict[int, str]
    """By offset in the file, which library of this bundle is named there."""


class Bundle(Model):
    """A kernel's shared object, then every library that it loads from outside the system's folders."""

    libraries: list[Library]
    system: list[str]
    digest: str
    code_bytes: int
    opens_files: bool = False


def _read(path: Path) -> list[Any]:
    """Its sections."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        return list(ELFFile(io.BytesIO(path.read_bytes())).iter_sections())
    except ELFError:
        raise Failed("build_failed", f"{path.name} is not an ELF shared object") from None


def _section(sections: Sequence[Any], name: str) -> Any:
    return next((one for one in sections if one.name == name), None)


def _dependencies(path: Path, beside: Sequence[Path]) -> dict[str, Path]:
    # This checkout's folders go first: the user's own search path often leads to the working tree's libraries.
    search = [*map(str, (path.parent, *beside)), os.environ["LD_LIBRARY_PATH"]]
    environment = os.environ | {"LD_LIBRARY_PATH": ":".join(search)}
    listing = subprocess.run(["ldd", path], env=environment, capture_output=True, text=True, errors="replace").stdout
    if missing := re.search(r"(\S+) => not found", listing):
        raise Failed("build_failed", f"{path.name} needs the library {missing[1]}, which was not found")
    found = re.findall(r"^\t(?:(.+) => )?(.*/.+) \(0x", listing, re.MULTILINE)
    return {name or place: Path(place).resolve() for name, place in found}


class Essence(NamedTuple):
    digest: bytes
    """Of what is loaded and exported, which is the same wherever the library was built."""
    code_bytes: int


def essence(path: Path) -> Essence:
    return _essence(_read(path))


def _essence(sections: Sequence[Any]) -> Essence:
    digest = hashlib.sha256()
    for symbol in _section(sections, ".dynsym").iter_symbols():
        digest.update(f"{symbol.name} {symbol['st_value']}".encode())
    for section in sections:
        if section["sh_flags"] & _SHF_ALLOC and section.name not in _PLACE_DEPENDENT:
            digest.update(section.data())
    return Essence(digest.digest(), sum(one["sh_size"] for one in sections if one["sh_flags"] & _SHF_EXECINSTR))


def bundle(path: Path, beside: Sequence[Path], folder: Path) -> Bundle:
    """Copies the shared object at `path` into `folder`, with its own libraries."""
    first = _read(path)
    dynamic = _section(first, ".dynamic")
    needed = _dependencies(path, beside) if dynamic and any(dynamic.iter_tags("DT_NEEDED")) else {}
    system = {name for name, place in needed.items() if any(map(place.is_relative_to, _SYSTEM_FOLDERS))}
    own = {"": path} | {name: place for name, place in needed.items() if name not in system}
    files = {name: f"{index}.so" for index, name in enumerate(own)}
    libraries, digest = [], hashlib.sha256(str(sorted(system)).encode())
    opens_files, size = False, 0
    for name, place in own.items():
        data, sections = bytearray(place.read_bytes()), _read(place) if name else first
        strings, symbols = _section(sections, ".dynstr"), _section(sections, ".dynsym")
        if strings is None or symbols is None:
            raise Failed("build_failed", f"{place.name} exports nothing: build it with -shared")

        names = {}
        for tag in _section(sections, ".dynamic").iter_tags():
            if tag.entry.d_tag == "DT_SONAME":
                names[strings["sh_offset"] + tag.entry.d_val] = files[name]
            elif tag.entry.d_tag == "DT_NEEDED" and tag.needed in files:
                names[strings["sh_offset"] + tag.entry.d_val] = files[tag.needed]
        for index, symbol in enumerate(symbols.iter_symbols()):
            opens_files |= bool(_OPENING.fullmatch(symbol.name))
            # g++ makes the statics of templates and inline functions "unique": one for the whole process.
            if symbol["st_info"]["bind"] == "STB_LOOS":
                at = symbols["sh_offset"] + index * symbols["sh_entsize"] + 4
                data[at] = _STB_WEAK << 4 | data[at] & 0xF
        found = _essence(sections)
        digest.update(found.digest)
        size += found.code_bytes
        (folder / files[name]).write_bytes(data)
        libraries.append(Library(file=files[name], names=names))
    places = [str(needed[name]) for name in sorted(system)]
    return Bundle(
        libraries=libraries, system=places, digest=digest.hexdigest(), code_bytes=size, opens_files=opens_files
    )


def load(bundle: Bundle, folder: Path, scratch: Path, checked: bool = False) -> ctypes.CDLL:
    """`scratch` must be on LD_LIBRARY_PATH. New files also mean new physical pages for the code.

    checked: under ASan, which refuses DEEPBIND, and reads the files to name a line.
    """
    for name in bundle.system:
        ctypes.CDLL(name)  # never unloaded: a library such as libgomp leaves threads running in its code
    contents = {library.file: bytearray((folder / library.file).read_bytes()) for library in bundle.libraries}

    # A name is overwritten in place, so it can be no longer than the shortest spelling that it replaces.
    room = dict.fromkeys(contents, 16)
    for library in bundle.libraries:
        for at, file in library.names.items():
            room[file] = min(room[file], contents[library.file].index(0, at) - at)
    fresh = {file: secrets.token_urlsafe(16)[:length] for file, length in room.items()}

    for library in bundle.libraries:
        data = contents[library.file]
        for at, file in library.names.items():
            data[at : at + room[file] + 1] = fresh[file].encode() + b"\0"
        (scratch / fresh[library.file]).write_bytes(data)
    path = scratch / fresh[bundle.libraries[0].file]
    try:
        # DEEPBIND, or a function named like one in this process (`round`, `select`) would call that one instead.
        return ctypes.CDLL(str(path), os.RTLD_LOCAL | (0 if checked else os.RTLD_DEEPBIND))
    except OSError as error:
        raise Failed("build_failed", f"it does not load: {_undefined(path) or str(error).partition(': ')[2]}") from None
    finally:
        for name in () if checked else fresh.values():
            (scratch / name).unlink()


def _undefined(path: Path) -> str | None:
    """A message with all undefined symbols. The loader's own error names only the first."""
    listing = subprocess.run(["ldd", "-r", path], capture_output=True, text=True, errors="replace")
    names = sorted(set(re.findall(r"undefined symbol: ([^\s,]+)", listing.stdout + listing.stderr)))
    shown = names[:_MAX_LISTED]
    if shown and shutil.which("c++filt"):
        shown = run_tool(["c++filt", *shown]).splitlines()
    more = f", and {len(names) - len(shown)} more" * (len(names) > len(shown))
    fix = "Name the sources or libraries that define them in link="
    return f"{len(names)} undefined symbol{'s' * (len(names) > 1)}: {', '.join(shown)}{more}. {fix}" if names else None


def unload(library: ctypes.CDLL) -> None:
    libc.dlclose(library._handle)


_START_UP = re.compile(r"<(deregister_tm_clones|register_tm_clones|__do_global_dtors_aux|frame_dummy|call_weak_fn)>:")
# Offsets that move with the code, and comments. On AArch64 a # starts a constant.
_X86_PLACES = r"-?0x[0-9a-f]+(?=\(%rip\))|\+0x[0-9a-f]+(?=>)|[ \t]+# .*"
_AARCH64_PLACES = r"[+-]0x[0-9a-f]+(?=>)|[ \t]+// .*"


def disassemble(path: Path) -> str:
    """Without addresses, which one added instruction would change on every later line."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        machine = ELFFile(file)["e_machine"]
    programs = ["aarch64-linux-gnu-objdump"] * (machine == "EM_AARCH64") + ["objdump"]
    if not (objdump := next(filter(shutil.which, programs), None)):
        return ""
    text = run_tool([objdump, "--disassemble", "--no-show-raw-insn", "--no-addresses", "--section=.text", path])
    functions = [part for part in text.split("\n\n") if part.startswith("<") and not _START_UP.match(part)]
    return re.sub(_AARCH64_PLACES if machine == "EM_AARCH64" else _X86_PLACES, "", "\n".join(functions)).expandtabs(2)
